"""The split network with no settings, beside scikit-learn's default MLP on the pooled, standardised table."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.federations import held_out, opened, pair_federation, print_heading, print_row, read_pair, summary_of
from colonnade.trial import Trial
from colonnade_common.arrays import Array, Mask

Pair = tuple[pl.DataFrame, pl.DataFrame]


def halved(x: Array, y: Array) -> Pair:
    table = pl.from_numpy(x).with_row_index("id")
    half = table.width // 2
    return table[:, :half].with_columns(y=pl.Series(y)), table.select("id", *table.columns[half:])


def cases(data: Path) -> Iterator[tuple[str, str, Pair]]:
    """Yield each table's name and metric."""
    yield "digits", "accuracy", halved(*datasets.load_digits(return_X_y=True))
    yield "wine", "accuracy", halved(*datasets.load_wine(return_X_y=True))
    yield "vehicle", "accuracy", read_pair(data, "vehicle_scale")
    yield "glioma", "accuracy", read_pair(data, "glioma")
    classes = datasets.make_classification(
        10_000, 30, n_informative=20, n_classes=50, n_clusters_per_class=1, class_sep=1.5, random_state=0
    )
    yield "50 classes", "accuracy", halved(*classes)
    yield "Friedman's regression", "r2", halved(*datasets.make_friedman1(5000, noise=1, random_state=0))
    yield "default_credit", "auc", read_pair(data, "default_credit")
    yield "diabetes", "auc", read_pair(data, "diabetes")


def reference(pair: Pair, test: Mask, metric: str, seed: int) -> float:
    table = pl.concat([pair[0].drop("id", "y"), pair[1].drop("id")], how="horizontal")
    x, y = table.to_dummies(pl.selectors.string()).to_numpy(), pair[0]["y"].to_numpy()
    model = make_pipeline(StandardScaler(), (MLPRegressor if metric == "r2" else MLPClassifier)(random_state=seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x[~test], y[~test])
    if metric == "auc":
        return float(roc_auc_score(y[test], model.predict_proba(x[test])[:, 1]))
    return float(model.score(x[test], y[test]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/ and medical/")
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    print_heading("Data", "Rows", "Metric", "Sealed", "Open", "scikit-learn")
    with Trial() as trial:
        for name, metric, pair in cases(options.data):
            figures = []
            for seed in range(options.splits):
                test = held_out(len(pair[0]), seed)
                task = {"task": "multiclass"} if pair[0]["y"].n_unique() > 2 and metric == "accuracy" else {}
                config = pair_federation(*pair, test=test, clients=1, **task)
                ours = [summary_of(trial, job, {"job.seed": seed})["test"][metric] for job in (config, opened(config))]
                figures.append([*ours, reference(pair, test, metric, seed)])
            print_row([name, f"{len(pair[0]):,}", metric, *(f"{mean:.3f}" for mean in np.mean(figures, axis=0))])


if __name__ == "__main__":
    main()
