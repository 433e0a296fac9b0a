"""The CDDSAE paper's experiments on PTB-XL, as networked federations, beside plain split learning and PCA.

One client holds the limb leads and one the chest leads. Folds 1 to 8 train, fold 9 validates and fold 10 tests.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil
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
CODES = {"convolutional": 500, "code-250": 250, "code-125": 125, "code-63": 63, "dense": 64}
TIMED = ("convolutional", "dense", "mlp", "pca")
SIZES = [(350, 250), (350, 500), (350, SAMPLES), (700, SAMPLES), (1400, SAMPLES)]  # rows, samples in each lead
SCORED_ROWS = (1, 100, 1000)
SCORING_REPEATS = 5


def cpu_seconds(trial: Trial) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in trial.pids.values())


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


def speed(trial: Trial, config: Config, rows: int, out: Path) -> Result:
    """Time a job of two epochs, after two of pretraining where there is any, and then scoring jobs."""
    table = config["server"]["data"]
    training = table.filter(split="train").head(rows)
    few = pl.concat([training, table.filter(split="test").head(50)])
    config = {**config, "server": {**config["server"], "data": few}}
    settings: Config = {"splitnn.epochs": 2}
    for name, client in config["clients"].items():
        if client["encoder"].get("kind") == "ddsae":
            settings |= {f"clients.{name}.encoder.epochs": 2, f"clients.{name}.encoder.window": None}
    before = cpu_seconds(trial)
    trial.run(config, out=out, settings=settings, report=False)
    result: Result = {"rows": len(training), "cpu_seconds": cpu_seconds(trial) - before, "milliseconds": []}
    for count in SCORED_ROWS if rows == SIZES[-1][0] else ():
        scoring = _on_disk(_scoring(config, table.head(count)), out / f"score-{count}")
        times = []
        for _ in range(SCORING_REPEATS):
            start = time.perf_counter()
            trial.predict(scoring, model=out)
            times.append(1000 * (time.perf_counter() - start))
        result["milliseconds"].append(statistics.median(times))
    return result


def _scoring(config: Config, rows: pl.DataFrame) -> Config:
    return {**config, "server": {**config["server"], "predict_data": rows.select("ecg_id")}}


def _on_disk(config: Config, folder: Path) -> Config:
    """Write the tables now, so that the clock does not count that."""
    folder.mkdir()

    def written(name: str, party: Config) -> Config:
        party["predict_data"].write_parquet(path := folder / f"{name}.parquet")
        return {**party, "data": str(path), "predict_data": str(path)}

    clients = {name: written(name, client) for name, client in config["clients"].items()}
    return {**config, "server": written("server", config["server"]), "clients": clients}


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
            methods = [*options.methods] if "quality" in options.parts else []
            methods += [*CODES] if "codes" in options.parts and seed < options.code_seeds else []
            for method in methods:
                if (key := f"quality/{method}/{seed}") not in results:
                    keep(key, quality, ecgs.federation(method), seed)
        if "codes" in options.parts and "pca" not in results:
            keep("pca", lambda *_: {group: ecgs.pca_losses(group, list(CODES.values())) for group in LEADS})
        for method in TIMED if "speed" in options.parts else ():
            warm = False
            for repeat, (rows, samples) in ((repeat, size) for repeat in range(options.repeats) for size in SIZES):
                if (key := f"speed/{method}/{rows}/{samples}/{repeat}") not in results:
                    config = ecgs.federation(method, samples=samples)
                    if not warm:  # the first job of a kind pays for imports
                        speed(trial, config, 100, Path(scratch) / f"warm-{method}")
                        warm = True
                    keep(key, speed, config, rows)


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
    timed = {method: [runs("speed", method, *size) for size in SIZES] for method in TIMED}
    timed = {method: sizes for method, sizes in timed.items() if all(sizes)}
    _table(
        "Processor seconds of all parties for a short job, by training rows × columns at each client.",
        [
            "Clients",
            *(
                f"{found[0]['rows']:,} × {6 * n:,}"
                for found, (_, n) in zip(next(iter(timed.values()), []), SIZES, strict=False)
            ),
        ],
        (
            [METHODS[method], *(_spread([run["cpu_seconds"] for run in found], digits=1) for found in sizes)]
            for method, sizes in timed.items()
        ),
    )
    _table(
        "Milliseconds for a whole scoring job (median), by rows scored.",
        ["Clients", *(f"{count:,}" for count in SCORED_ROWS)],
        (
            [
                METHODS[method],
                *(f"{each:,.0f}" for each in np.median([run["milliseconds"] for run in sizes[-1]], axis=0)),
            ]
            for method, sizes in timed.items()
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
    parts = ["quality", "codes", "speed"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="for the part `quality`")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--code-seeds", type=int, default=5, help="how many of the seeds the part `codes` runs")
    parser.add_argument("--repeats", type=int, default=5, help="for the part `speed`")
    parser.add_argument("--results", type=Path, help="keep each job's result in this file, and skip those it has")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    measure(options, results)
    report(results)


if __name__ == "__main__":
    main()
