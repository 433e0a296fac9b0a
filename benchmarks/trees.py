"""Boosted trees: speed beside the bare ring product, growth with the rows, and accuracy beside XGBoost."""

import argparse
import re
import tempfile
import timeit
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xgboost
from colonnade_common.ring.arithmetic import blocks, multiply
from sklearn.metrics import accuracy_score, roc_auc_score, root_mean_squared_error

from colonnade import Run
from colonnade.trial import Trial
from colonnade_common.arrays import Floats, Mask
from colonnade_common.models.trees.bins import Bins

ALMOST_ALL_ROWS: dict[str, Any] = {"job.test_fraction": 0.001}
_XGBOOST: dict[str, Any] = {"n_estimators": 100, "max_depth": 5, "learning_rate": 0.1, "max_bin": 32, "n_jobs": 1}
_CASES = [
    ("default_credit", 1, "auc"),
    ("cs-training", 1, "auc"),
    ("vehicle_scale", 30, "accuracy"),
    ("student", 10, "rmse"),
]


@dataclass
class Runner:
    trial: Trial
    folder: Path

    def run(self, guest: pl.DataFrame, host: pl.DataFrame, settings: dict[str, Any]) -> Run:
        config = {
            "job": {"model": "trees", "seed": 0, "baseline": False},
            "server": {"data": guest, "id": "id", "label": "y"},
            "clients": {"host": {"data": host, "id": "id"}},
        }
        out = Path(tempfile.mkdtemp(dir=self.folder), "run")
        return self.trial.run(config, out=out, settings=settings, report=False)


def read_pair(data: Path, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the table with the labels, and the client's, row for row."""
    if name == "cs-training":
        table = pl.read_csv(data / "other" / "cs-training.csv.gz", null_values="NA", infer_schema_length=None)
        table.columns = ["id", "y", *table.columns[2:]]
        return table[:, :7], table.select("id", *table.columns[7:])
    guest, host = (
        pl.read_csv(next((data / "pairs").glob(f"{name}_hetero_{side}.csv*")), infer_schema_length=None)
        for side in ("guest", "host")
    )
    return guest.sort("id"), host.sort("id").rename(lambda column: column.replace("x", "h"))


def speed(data: Path, folder: Path) -> Iterator[str]:
    """A tree's seconds are all of training, set-up included, over the default 100 trees."""
    guest, host = read_pair(data, "default_credit")
    swapped = host.with_columns(guest["y"]), guest.drop("y")
    yield "| Client's columns | Its bins | Depth | Tree (s) | Bare product (s) | Ratio | MB a tree | MB once |"
    yield "|--:|--:|--:|--:|--:|--:|--:|--:|"
    with Trial() as trial:
        runner, rounds = Runner(trial, folder), 100
        runner.run(guest, host, {"trees.rounds": 1})  # pays for the imports
        for pair, depth in [((guest, host), 5), ((guest, host), 3), (swapped, 5)]:
            summary = runner.run(*pair, ALMOST_ALL_ROWS | {"trees.rounds": rounds, "trees.depth": depth}).summary
            rows, once = summary["rows"]["train"], summary["trees"]["plan"]["bins_bytes"]
            slots = once // (8 * rows)
            tree, bare = summary["seconds"]["train"] / rounds, _bare_product(rows, slots, 2**depth)
            sent = sum(link["payload_bytes"] for link in summary["wire"]["links"] if link["phase"] == "train")
            yield (
                f"| {pair[1].width - 1} | {slots} | {depth} | {tree:.3f} | {bare:.3f} | {tree / bare:.2f} "
                f"| {(sent - once) / rounds / 1e6:.1f} | {once / 1e6:.0f} |"
            )


def _bare_product(rows: int, columns: int, vectors: int) -> float:
    """Return the least time that one party takes for one tree's product, with nothing to mask or send."""
    random = np.random.default_rng(0)
    operands = [
        [random.integers(2**64, size=(width, part.stop - part.start), dtype=np.uint64) for width in (columns, vectors)]
        for part in blocks(rows, columns)
    ]
    return min(timeit.repeat(lambda: [multiply(*pair) for pair in operands], number=1, repeat=5))


def scale(data: Path, folder: Path) -> Iterator[str]:
    """The default_credit pair, and ten copies of it. Memory is each process's peak, as Linux reports it."""
    pair, rounds = read_pair(data, "default_credit"), 20
    yield f"| Rows | Training {rounds} trees (s) | All phases (s) | Server (MB) | Client (MB) | Helper (MB) |"
    yield "|--:|--:|--:|--:|--:|--:|"
    for copies in (1, 10):
        guest, host = (pl.concat([table.drop("id")] * copies).with_row_index("id") for table in pair)
        with Trial() as trial:
            runner = Runner(trial, folder)
            runner.run(guest[:1000], host[:1000], {"trees.rounds": 1})
            seconds = runner.run(guest, host, ALMOST_ALL_ROWS | {"trees.rounds": rounds}).summary["seconds"]
            peaks = " | ".join(f"{_peak_bytes(trial.pids[party]) / 1e6:.0f}" for party in ("server", "host", "helper"))
        yield f"| {len(guest):,} | {seconds['train']:.1f} | {sum(seconds.values()):.1f} | {peaks} |"


def _peak_bytes(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def accuracy(data: Path, folder: Path) -> Iterator[str]:
    """Default settings on both sides. Each figure is a mean over random 80/20 splits; gaps are absolute."""
    yield "| Data | Splits | Metric | Colonnade | XGBoost on the same bins | XGBoost | Gap | Gap between seeds |"
    yield "|---|--:|---|--:|--:|--:|--:|--:|"
    with Trial() as trial:
        for name, splits, metric in _CASES:
            guest, host = read_pair(data, name)
            results = []
            for seed in range(splits):
                test = _test_rows(len(guest), seed)
                ours = Runner(trial, folder).run(*_split(guest, host, test)).summary["test"][metric]
                results.append([ours, *_references(guest, host, test, metric)])
            ours, same_bins, theirs, first, second = np.transpose(results)
            figures = ours, same_bins, theirs, abs(ours - theirs), abs(first - second)
            yield f"| {name} | {splits} | {metric} | {' | '.join(f'{figure.mean():.4f}' for figure in figures)} |"


def _test_rows(rows: int, seed: int) -> Mask:
    return np.random.default_rng(seed).permutation(rows) < rows / 5


def _split(guest: pl.DataFrame, host: pl.DataFrame, test: Mask) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, Any]]:
    return guest.with_columns(part=pl.Series(np.where(test, "test", "train"))), host, {"job.split_column": "part"}


def _references(guest: pl.DataFrame, host: pl.DataFrame, test: Mask, metric: str) -> list[float]:
    """Return XGBoost's figure on the pooled table: with Colonnade's bins, with its own, and twice with sampling."""
    features = np.hstack([guest.drop("id", "y").to_numpy(), host.drop("id").to_numpy()]).astype(np.float64)
    labels = guest["y"].to_numpy() if metric == "rmse" else np.unique(guest["y"], return_inverse=True)[1]
    binned = np.where(np.isnan(features), np.nan, Bins.fit(features[~test], 32).assign(features))

    def measure(table: Floats, **changes: Any) -> float:
        kind = xgboost.XGBRegressor if metric == "rmse" else xgboost.XGBClassifier
        model: Any = kind(**_XGBOOST | changes).fit(table[~test], labels[~test])
        if metric == "auc":
            return float(roc_auc_score(labels[test], model.predict_proba(table[test])[:, 1]))
        score = root_mean_squared_error if metric == "rmse" else accuracy_score
        return float(score(labels[test], model.predict(table[test])))

    sampled = [measure(features, subsample=0.8, colsample_bytree=0.8, random_state=seed) for seed in (1, 2)]
    return [measure(binned, max_bin=256), measure(features), *sampled]


def randomised(data: Path, folder: Path) -> Iterator[str]:
    """`bin_epsilon` on default_credit, with the split of `accuracy`. The noise differs from run to run."""
    guest, host = read_pair(data, "default_credit")
    guest, host, settings = _split(guest, host, _test_rows(len(guest), 0))
    yield "| ε a cell | ε a row | Test AUC | The server alone | MB in training |"
    yield "|--:|--:|--:|--:|--:|"
    with Trial() as trial:
        for epsilon in (1, 2, 4, 8):
            changes = {"job.baseline": True, "clients.host.privacy.bin_epsilon": epsilon}
            run = Runner(trial, folder).run(guest, host, settings | changes)
            summary, row_epsilon = run.summary, run.parties["host"]["privacy"]["row_epsilon"]
            sent = sum(link["payload_bytes"] for link in summary["wire"]["links"] if link["phase"] == "train")
            aucs = f"{summary['test']['auc']:.4f} | {summary['baseline']['auc']:.4f}"
            yield f"| {epsilon} | {row_epsilon:g} | {aucs} | {sent / 1e6:.2f} |"


def main() -> None:
    tables = {table.__name__: table for table in (speed, scale, accuracy, randomised)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/ and other/")
    parser.add_argument("--only", choices=tables, help="one table; by default, all")
    options = parser.parse_args()
    for name in [options.only] if options.only else tables:
        with tempfile.TemporaryDirectory() as folder:
            for line in tables[name](options.data, Path(folder)):
                print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
