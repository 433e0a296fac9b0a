"""The SFFS paper's Table 2 as networked federations, beside the same pipeline on the pooled table.

As in the paper, the columns are halved at random between the server and one client, and 70% of the rows train.
Every setting is fixed here, for all sets alike.
"""

import argparse
import json
import statistics
import sys
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.io
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from benchmarks.federations import opened, print_heading, print_row
from colonnade.trial import Trial
from colonnade_common.arrays import Floats, Indices, Mask

MODELS: dict[str, dict[str, Any]] = {
    "linear": {},
    # Small trees, because their cost grows with the bins of a thousand columns.
    "trees": {"trees.rounds": 20, "trees.depth": 3, "trees.bins": 8, "trees.learning_rate": 0.3},
    "splitnn": {},
}
# A client this wide learns about the labels from the columns that it keeps.
SELECTION = {"select.alpha": 0.05, "select.accept_label_exposure": True}
# Table 2 of the paper: accuracy with selection, for each of MODELS.
PAPER = {
    "RELATHE": (87.39, 86.87, 90.02),
    "arcene": (77.60, 74.52, 89.77),
    "lymphoma": (85.09, 84.34, 91.28),
    "GLI-85": (89.36, 80.52, 87.89),
    "SMK_CAN_187": (72.26, 74.36, 77.43),
    "Prostate-GE": (98.89, 92.86, 92.78),
    "ALLAML": (94.56, 96.75, 95.78),
    "CLL-SUB-111": (69.18, 82.15, 78.92),
    "TOX-171": (83.45, 83.67, 78.45),
}
POOLED_SPLITS = 10


@dataclass(frozen=True)
class Result:
    data: str
    model: str
    kind: str  # "sealed", "open", "pooled" or "unselected"
    split: int
    accuracy: float
    select_seconds: float = 0
    train_seconds: float = 0


def divided(source: Path, split: int) -> tuple[Floats, Indices, Mask]:
    """Return the columns, the classes and the test rows."""
    data = scipy.io.loadmat(source)
    x, y = data["X"].astype(np.float64), np.unique(data["Y"], return_inverse=True)[1].ravel()
    _, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=split)
    return x, y, np.isin(np.arange(len(y)), test)


def federation(source: Path, folder: Path, split: int) -> dict[str, Any]:
    x, y, test = divided(source, split)
    halves = np.array_split(np.random.default_rng(split).permutation(x.shape[1]), 2)
    ids = pl.Series("id", [f"row{row}" for row in range(len(x))])
    server, client = (pl.from_numpy(x[:, half], [f"x{j}" for j in half]).with_columns(ids) for half in halves)
    server = server.with_columns(Y=pl.Series(y), part=pl.Series(np.where(test, "test", "train")))
    server.write_parquet(folder / "server.parquet")
    client.write_parquet(folder / "client.parquet")
    task = {"task": "binary" if y.max() == 1 else "multiclass"}
    return {
        "job": {"seed": split, "split_column": "part", "baseline": False, **task},
        "server": {"data": str(folder / "server.parquet"), "id": "id", "label": "Y"},
        "clients": {"client": {"data": str(folder / "client.parquet"), "id": "id"}},
    }


def networked(trial: Trial, source: Path, model: str, kind: str, split: int) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        config, settings = federation(source, Path(folder), split), {"job.model": model, **MODELS[model], **SELECTION}
        config = opened(config) if kind == "open" else config
        summary = trial.run(config, out=Path(folder, "run"), settings=settings, report=False).summary
    return 100 * summary["test"]["accuracy"], summary["seconds"]["select"], summary["seconds"]["train"]


def pooled(source: Path, model: str, kind: str, split: int) -> float:
    x, y, test = divided(source, split)
    learner = {
        "linear": LogisticRegression(max_iter=1000),
        "trees": XGBClassifier(n_estimators=20, max_depth=3, max_bin=8, learning_rate=0.3, n_jobs=1),
        "splitnn": MLPClassifier(random_state=split),
    }[model]
    pipeline = make_pipeline(StandardScaler(), SelectKBest(k=1000 if kind == "pooled" else "all"), learner)
    with warnings.catch_warnings(action="ignore"):  # of constant columns, and of the MLP's last epoch
        return 100 * float(pipeline.fit(x[~test], y[~test]).score(x[test], y[test]))


def measure(options: argparse.Namespace, results: list[Result]) -> None:
    """Add the results that are missing."""
    done = {(result.data, result.model, result.kind, result.split) for result in results}
    # Copies of the collection differ in spelling: TOX-171 or TOX_171.
    files = {path.stem.replace("_", "-"): path for path in sorted(options.data.resolve().rglob("*.mat"))}
    sources = {name: files[key] for name in options.sets if (key := name.replace("_", "-")) in files}
    if not sources:
        raise SystemExit(f"{options.data} holds none of the paper's sets, such as ALLAML.mat.")
    # A linear model has no open protocol.
    jobs = [(model, kind) for model in MODELS for kind in ("sealed", "open") if (model, kind) != ("linear", "open")]
    references = [*((model, "pooled") for model in MODELS), ("linear", "unselected")]
    wanted = [
        (name, model, kind, split)
        for splits, kinds in ((POOLED_SPLITS, references), (options.splits, jobs))
        for split in range(splits)
        for name in sources
        for model, kind in kinds
    ]
    with Trial() as trial:
        for name, model, kind, split in (job for job in wanted if job not in done):
            job = sources[name], model, kind, split
            figures = networked(trial, *job) if (model, kind) in jobs else (pooled(*job),)
            results.append(Result(name, model, kind, split, *figures))
            print(results[-1], file=sys.stderr)
            if options.results:
                with options.results.open("a") as file:
                    print(json.dumps(asdict(results[-1])), file=file)


def report(results: Sequence[Result], splits: int) -> None:
    def mean(name: str, model: str, kind: str, most: int, *, spread: bool = False) -> str:
        own = [r.accuracy for r in results if (r.data, r.model, r.kind) == (name, model, kind) and r.split < most]
        return f"{statistics.mean(own):.1f}" + (f" ± {statistics.stdev(own):.1f}" if spread else "")

    for place, model in enumerate(MODELS):
        kinds = {"Sealed": "sealed", **({} if model == "linear" else {"Open": "open"}), "Pooled": "pooled"}
        further = {"Pooled, ten splits": "pooled", **({"Without selection": "unselected"} if model == "linear" else {})}
        print(f"\n{model}\n")
        print_heading("Set", "Paper", *kinds, *further)
        for name in (name for name in PAPER if any(result.data == name for result in results)):
            cells = [mean(name, model, kind, splits) for kind in kinds.values()]
            cells += [mean(name, model, kind, POOLED_SPLITS, spread=True) for kind in further.values()]
            print_row([name, f"{PAPER[name][place]:.1f}", *cells])
    shares = [r.select_seconds / r.train_seconds for r in results if r.kind == "sealed"]
    print(f"\nSelection took {min(shares):.0%} to {max(shares):.0%} of the time of sealed training.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds the .mat files, at any depth")
    parser.add_argument("--splits", type=int, default=POOLED_SPLITS, choices=range(1, POOLED_SPLITS + 1), metavar="N")
    parser.add_argument("--sets", nargs="+", choices=PAPER, default=list(PAPER))
    parser.add_argument("--results", type=Path, help="keep each job's result in this file, and skip those it has")
    options = parser.parse_args()
    lines = options.results.read_text().splitlines() if options.results and options.results.exists() else []
    results = [Result(**json.loads(line)) for line in lines]
    measure(options, results)
    report(results, options.splits)


if __name__ == "__main__":
    main()
