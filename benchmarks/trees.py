"""Sealed trees beside XGBoost on the pooled table, with an optional client too, and the cost of randomised bins."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xgboost
from sklearn.metrics import accuracy_score, roc_auc_score, root_mean_squared_error

from benchmarks.federations import (
    held_out,
    opened,
    pair_federation,
    phase_bytes,
    print_heading,
    print_row,
    read_pair,
    summary_of,
)
from colonnade.trial import Trial
from colonnade_common.arrays import Floats, Mask
from colonnade_common.models.trees.bins import Bins

_XGBOOST: dict[str, Any] = {"n_estimators": 100, "max_depth": 5, "learning_rate": 0.1, "max_bin": 32, "n_jobs": 1}
_CASES = [
    ("default_credit", 1, "auc"),
    ("cs-training", 1, "auc"),
    ("vehicle_scale", 5, "accuracy"),
    ("student", 10, "rmse"),
]


def accuracy(trial: Trial, data: Path) -> None:
    """Default settings on both sides. Each figure is a mean over random 80/20 splits; gaps are absolute."""
    print_heading(
        "Data", "Splits", "Metric", "Colonnade", "XGBoost on the same bins", "XGBoost", "Gap", "Gap between seeds"
    )
    for name, splits, metric in _CASES:
        guest, host = read_pair(data, name)
        task, results = {"auc": "binary", "accuracy": "multiclass", "rmse": "regression"}[metric], []
        for seed in range(splits):
            test = held_out(len(guest), seed)
            summary = summary_of(trial, pair_federation(guest, host, test=test, model="trees", task=task), {})
            results.append([summary["test"][metric], *_references(guest, host, test, metric)])
        ours, same_bins, theirs, first, second = np.transpose(results)
        figures = ours, same_bins, theirs, abs(ours - theirs), abs(first - second)
        print_row([name, splits, metric, *(f"{figure.mean():.4f}" for figure in figures)])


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


def optional(trial: Trial, data: Path) -> None:
    """The client of default_credit holds a random half of the rows. XGBoost has the other half's cells as missing."""
    guest, host = read_pair(data, "default_credit")
    test, held = held_out(len(guest), 0), np.random.default_rng(1).random(len(guest)) < 0.5
    config = pair_federation(guest, host.filter(held), test=test, model="trees")
    summary = summary_of(trial, config, {"clients.host.optional": True})
    blanked = host.select(pl.when(pl.Series(held)).then(pl.all()).name.keep())
    figures = [summary["test"], *(summary["optional"][status]["test"] for status in ("ok", "partial"))]
    print_heading("All test rows", "Complete", "Partial", "XGBoost, all")
    print_row(f"{auc:.4f}" for auc in (*(part["auc"] for part in figures), _references(guest, blanked, test, "auc")[1]))


def randomised(trial: Trial, data: Path) -> None:
    """Open trees on default_credit, with the split of `accuracy`. The noise differs from run to run."""
    guest, host = read_pair(data, "default_credit")
    config = opened(pair_federation(guest, host, test=held_out(len(guest), 0), model="trees", baseline=True))
    print_heading("ε a cell", "ε a row", "Test AUC", "The server alone", "MB in training")
    for epsilon in (1, 2, 4, 8):
        with tempfile.TemporaryDirectory() as folder:
            run = trial.run(config, out=folder, settings={"clients.host.privacy.bin_epsilon": epsilon}, report=False)
            summary, row_epsilon = run.summary, run.parties["host"]["privacy"]["row_epsilon"]
        aucs = (f"{summary[key]['auc']:.4f}" for key in ("test", "baseline"))
        print_row([epsilon, f"{row_epsilon:g}", *aucs, f"{phase_bytes(summary, 'train') / 1e6:.2f}"])


def main() -> None:
    tables = {table.__name__: table for table in (accuracy, optional, randomised)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/ and other/")
    parser.add_argument("--only", choices=tables, help="one table; by default, all")
    options = parser.parse_args()
    with Trial() as trial:
        for name in [options.only] if options.only else tables:
            tables[name](trial, options.data)
            print()


if __name__ == "__main__":
    main()
