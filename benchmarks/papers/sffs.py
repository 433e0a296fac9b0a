"""The SFFS paper's experiments as networked federations: Tables 2 and 3, and accuracy against the columns kept.

As in the paper, the columns are halved at random between the server and one client, and 70% of the rows train.
Every setting is fixed here, for all sets alike.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.io

from colonnade.trial import Trial

MODELS: dict[str, dict[str, Any]] = {
    "linear": {},
    # Small trees, because without selection their cost grows with the bins of thousands of columns.
    "trees": {"trees.rounds": 20, "trees.depth": 3, "trees.bins": 8, "trees.learning_rate": 0.3},
    "splitnn": {},
}
# Table 2 of the paper: accuracy with and without selection, for each of MODELS.
PAPER = {
    "RELATHE": [(87.39, 85.46), (86.87, 86.51), (90.02, 89.32)],
    "arcene": [(77.60, 74.17), (74.52, 71.67), (89.77, 89.50)],
    "lymphoma": [(85.09, 79.31), (84.34, 79.31), (91.28, 87.05)],
    "GLI-85": [(89.36, 86.27), (80.52, 74.51), (87.89, 83.05)],
    "SMK_CAN_187": [(72.26, 66.37), (74.36, 67.26), (77.43, 76.40)],
    "Prostate-GE": [(98.89, 98.39), (92.86, 90.32), (92.78, 92.68)],
    "ALLAML": [(94.56, 86.36), (96.75, 90.91), (95.78, 96.55)],
    "CLL-SUB-111": [(69.18, 61.19), (82.15, 78.26), (78.92, 74.40)],
    "TOX-171": [(83.45, 81.55), (83.67, 82.86), (78.45, 73.33)],
}
KEEPS = (10, 30, 100, 300)
TEST_FRACTION = 0.3


@dataclass(frozen=True)
class Result:
    data: str
    model: str
    variant: str  # "all", "default", "eliminate", or how many columns the screen keeps
    split: int
    accuracy: float
    columns: int
    select_seconds: float
    train_seconds: float


def federation(source: Path, folder: Path, split: int) -> dict[str, Any]:
    data = scipy.io.loadmat(source)
    x, y = data["X"].astype(np.float64), data["Y"].ravel().astype(int)
    halves = np.array_split(np.random.default_rng(split).permutation(x.shape[1]), 2)
    ids = pl.Series("id", [f"row{row}" for row in range(len(x))])
    server, client = (pl.from_numpy(x[:, half], [f"x{j}" for j in half]).with_columns(ids) for half in halves)
    server.with_columns(Y=pl.Series(y)).write_parquet(folder / "server.parquet")
    client.write_parquet(folder / "client.parquet")
    positive = {"positive": int(y.max())} if len(np.unique(y)) == 2 else {}
    return {
        "job": {"seed": split, "test_fraction": TEST_FRACTION, "baseline": False},
        "server": {"data": str(folder / "server.parquet"), "id": "id", "label": "Y", **positive},
        "clients": {"client": {"data": str(folder / "client.parquet"), "id": "id"}},
    }


def jobs(models: Sequence[str], *, rows: int, sweep: bool, whole: bool) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each job's model, variant and settings of selection."""
    for model in models:
        if whole:
            yield model, "all", {}
        yield model, "default", {"select.alpha": 0.05}
    if sweep:
        for keep in KEEPS:
            yield "linear", str(keep), {"select.keep": keep, "select.eliminate": False}
        # The paper's joint test, on as many columns as it can sensibly take.
        keep = min(int(rows * (1 - TEST_FRACTION)) // 4, 150)
        yield "linear", "eliminate", {"select.keep": keep}


def measure(options: argparse.Namespace, results: list[Result]) -> None:
    """Add the results that are missing."""
    done = {(result.data, result.model, result.variant, result.split) for result in results}
    # Copies of the collection differ in spelling: TOX-171 or TOX_171.
    files = {path.stem.replace("_", "-"): path for path in sorted(options.data.resolve().rglob("*.mat"))}
    sources = {name: files[key] for name in options.sets if (key := name.replace("_", "-")) in files}
    if not sources:
        raise SystemExit(f"{options.data} holds none of the paper's sets, such as ALLAML.mat.")
    with Trial() as trial:
        for split, name in ((split, name) for split in range(options.splits) for name in sources):
            rows = len(scipy.io.loadmat(sources[name], variable_names=["Y"])["Y"])
            wanted = jobs(options.models, rows=rows, sweep=options.sweep, whole=options.whole)
            if not (missing := [job for job in wanted if (name, *job[:2], split) not in done]):
                continue
            with tempfile.TemporaryDirectory() as scratch:
                config = federation(sources[name], Path(scratch), split)
                for model, variant, selection in missing:
                    settings = {"job.model": model, **MODELS[model], **selection}
                    if selection:  # a client this wide learns about the labels from the columns that it keeps
                        settings["select.accept_label_exposure"] = True
                    run = trial.run(config, out=Path(scratch) / f"{model}-{variant}", settings=settings, report=False)
                    summary, seconds = run.summary, run.summary["seconds"]
                    if variant == "eliminate" and not summary["selection"]["eliminated"]:
                        raise SystemExit(summary["selection"]["note"])
                    columns = sum(party["used"] for party in summary["columns"].values())
                    accuracy = 100 * summary["test"]["accuracy"]
                    results.append(
                        Result(name, model, variant, split, accuracy, columns, seconds["select"], seconds["train"])
                    )
                    if options.results:
                        with options.results.open("a") as file:
                            print(json.dumps(asdict(results[-1])), file=file)
            print(f"{name}, split {split + 1} of {options.splits}", file=sys.stderr)


def report(results: Sequence[Result]) -> None:
    def runs(name: str, model: str, variant: str) -> list[Result]:
        found = [result for result in results if (result.data, result.model, result.variant) == (name, model, variant)]
        return sorted(found, key=lambda result: result.split)

    for place, model in enumerate(MODELS):
        rows = []
        for name, published in PAPER.items():
            selected, plain = runs(name, model, "default"), runs(name, model, "all")
            if len(selected) < 2:
                continue
            scores = [result.accuracy for result in selected]
            gains = [one.accuracy - other.accuracy for one, other in zip(selected, plain, strict=False)]
            compared = len(gains) > 1
            share = sum(r.select_seconds for r in selected) / sum(r.train_seconds for r in selected)
            rows.append(
                [
                    name,
                    str(len(scores)),
                    _spread(selected),
                    f"{published[place][0]:.1f}",
                    "yes" if statistics.mean(scores) + _error(scores) >= published[place][0] else "no",
                    _spread(plain) if compared else "",
                    f"{published[place][1]:.1f}",
                    f"{statistics.mean(gains):+.1f} ({_error(gains):.1f})" if compared else "",
                    f"{share:.0%}",
                ]
            )
        heads = ["Set", "Splits", "With selection", "Paper", "Met", "Without", "Paper", "Gain (s.e.)", "Select / train"]
        _table(
            f"{model}: accuracy, mean ± deviation. Met: the mean plus one standard error reaches the paper's.",
            heads,
            rows,
        )

    rows = []
    for name in PAPER:
        variants = [runs(name, "linear", variant) for variant in (*map(str, KEEPS), "default", "all", "eliminate")]
        if (splits := min(map(len, variants))) >= 2:
            variants = [variant[:splits] for variant in variants]
            columns = statistics.mean(result.columns for result in variants[-1])
            rows.append([name, str(splits), *map(_spread, variants), f"{columns:.1f}"])
    heads = ["Set", "Splits", *map(str, KEEPS), "1,000 (default)", "All", "Eliminated", "Its columns"]
    _table("linear: accuracy against the columns kept.", heads, rows)


def _spread(results: Sequence[Result]) -> str:
    scores = [result.accuracy for result in results]
    return f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}"


def _error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values))


def _table(title: str, heads: list[str], rows: list[list[str]]) -> None:
    if rows:
        print(f"\n{title}\n")
        for row in (heads, ["---"] * len(heads), *rows):
            print("|", " | ".join(row), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds the .mat files, at any depth")
    parser.add_argument("--splits", type=int, default=10, choices=range(2, 101), metavar="N")
    parser.add_argument("--sets", nargs="+", choices=PAPER, default=list(PAPER))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--no-sweep", dest="sweep", action="store_false", help="skip accuracy against columns kept")
    parser.add_argument("--selected-only", dest="whole", action="store_false", help="skip the jobs on all columns")
    parser.add_argument("--results", type=Path, help="keep each job's result in this file, and skip those it has")
    options = parser.parse_args()
    lines = options.results.read_text().splitlines() if options.results and options.results.exists() else []
    results = [Result(**json.loads(line)) for line in lines]
    measure(options, results)
    report(results)


if __name__ == "__main__":
    main()
