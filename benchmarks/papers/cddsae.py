"""The CDDSAE paper's experiments on PTB-XL, as networked federations, beside plain split learning and PCA.

One client holds the limb leads and one the chest leads. Folds 1 to 8 train, fold 9 validates and fold 10 tests.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.papers.ecgs import SAMPLES, Config, Ecgs
from colonnade.trial import Trial
from examples.ptbxl import LEADS, SUPERCLASSES

Result = dict[str, Any]

METHODS = {
    "sealed-kernels": "Sealed, random kernels",
    "sealed-ddsae": "Sealed, convolutional DDSAE",
    "convolutional": "Convolutional DDSAE",
    "relay": "The same, in two relay groups by sex",
    "unpretrained": "Plain split learning, the same convolutions",
    "dense": "Dense DDSAE, as in the paper",
    "mlp": "Plain split learning, the same dense layers",
    "pca": "PCA to 64, then split learning",
}
CODES = {"convolutional": 500, "dense": 64}


def quality(trial: Trial, config: Config, seed: int, out: Path) -> Result:
    run = trial.run(config, out=out, settings={"job.seed": seed}, report=False)
    held_out = config["server"]["data"].filter(pl.col("split") != "train")
    scores = trial.predict(_scoring(config, held_out), model=out).select(f"score_{name}" for name in SUPERCLASSES)
    return {
        "validation": run.summary["validation"]["auc"],
        "test": run.summary["test"]["auc"],
        "both": roc_auc_score(held_out.select(SUPERCLASSES).cast(int).to_numpy(), scores.to_numpy()),
        "megabytes": run.summary["wire"]["payload_bytes"] / 1e6,
        "losses": {name: run.parties[name].get("information_loss") for name in config["clients"]},
    }


def _scoring(config: Config, rows: pl.DataFrame) -> Config:
    return {**config, "server": {**config["server"], "predict_data": rows.select("ecg_id")}}


def measure(options: argparse.Namespace, results: dict[str, Result]) -> None:
    """Add the results that are missing."""
    with tempfile.TemporaryDirectory() as scratch, Trial() as trial:
        ecgs = Ecgs(options.data, Path(scratch))

        def keep(key: str, job: Callable[..., Result], *arguments: Any) -> None:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                results[key] = job(trial, *arguments, Path(folder) / "run")
            print(key, results[key], file=sys.stderr)
            if options.results:
                options.results.write_text(json.dumps(results))

        for seed in range(options.seeds):
            for method in options.methods:
                if (key := f"quality/{method}/{seed}") not in results:
                    keep(key, quality, ecgs.federation(method), seed)
        if "pca" not in results:
            keep("pca", lambda *_: {group: ecgs.pca_losses(group, list(CODES.values())) for group in LEADS})


def report(results: dict[str, Result]) -> None:
    def runs(*key: object) -> list[Result]:
        return [result for name, result in results.items() if name.startswith("/".join(map(str, key)) + "/")]

    _table(
        "Macro AUC, mean ± deviation over seeds.",
        ["Clients", "Seeds", "Fold 10", "Fold 9", "Folds 9 and 10", "Payload (MB)"],
        (
            [
                title,
                len(found),
                *(_spread([run[part] for run in found]) for part in ("test", "validation", "both")),
                f"{statistics.mean(run['megabytes'] for run in found):.0f}",
            ]
            for method, title in METHODS.items()
            if (found := runs("quality", method))
        ),
    )
    _table(
        "Information loss on fold 10. The paper reports 0.22.",
        ["Form", "Code", "Smaller by", "Seeds", "Limb", "Chest", "PCA, limb", "PCA, chest"],
        (
            [
                "dense" if method == "dense" else "convolutional",
                size,
                f"{6 * SAMPLES / size:.0f}×",
                len(found),
                *(_spread([run["losses"][group] for run in found]) for group in LEADS),
                *(f"{results['pca'][group][place]:.3f}" for group in LEADS),
            ]
            for place, (method, size) in enumerate(CODES.items())
            if (found := runs("quality", method)) and "pca" in results
        ),
    )


def _spread(values: Sequence[float], digits: int = 3) -> str:
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{deviation}"


def _table(title: str, heads: list[str], rows: Iterable[Sequence[object]]) -> None:
    if body := list(rows):
        print(f"\n{title}\n")
        for row in (heads, ["---"] * len(heads), *body):
            print("|", " | ".join(map(str, row)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the PTB-XL folder, or one above it")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--results", type=Path, help="keep each job's result in this file, and skip those it has")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    measure(options, results)
    report(results)


if __name__ == "__main__":
    main()
