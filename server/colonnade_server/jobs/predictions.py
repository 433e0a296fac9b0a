"""The table of predictions that training and scoring jobs write."""

import polars as pl

from colonnade_common.arrays import Floats, Mask
from colonnade_common.jobs.settings import Task
from colonnade_server.metrics import Threshold, decide

_OUTPUTS = ("label", "status", "prediction", "score")


def id_columns(written: pl.DataFrame) -> list[pl.Series]:
    """An ID column with the name of an output gets `id_` in front."""
    return [
        column.alias(f"id_{column.name}") if column.name.split("_")[0] in _OUTPUTS else column for column in written
    ]


def status_column(partial: Mask) -> pl.Series:
    return pl.Series("status", ["ok", "partial"]).gather(partial.astype(int))


def label_columns(task: Task, written: pl.DataFrame, values: Floats) -> list[pl.Series]:
    """A class comes back by its name in `written`, a quantity as a plain number, and several labels as 0 and 1."""
    if task == "regression":
        return [pl.Series("label", values[:, 0]).cast(pl.String).str.strip_suffix(".0")]
    if task == "survival":
        return [written.to_series().alias("label"), pl.Series("label_time", values[:, 1])]
    if task != "multilabel":
        return [written.to_series().alias("label")]
    return [pl.Series(f"label_{name}", values[:, index].astype(int)) for index, name in enumerate(written.columns)]


def prediction_columns(task: Task, classes: list[str], scores: Floats, threshold: Threshold) -> list[pl.Series]:
    if task in ("regression", "survival"):
        return [pl.Series("prediction", scores[:, 0])]
    decided = decide(task, scores, threshold)
    if task == "binary":
        return [pl.Series("prediction", classes).gather(decided[:, 0].astype(int)), pl.Series("score", scores[:, 0])]
    by_class = [pl.Series(f"score_{name}", scores[:, index]) for index, name in enumerate(classes)]
    if task == "multiclass":
        return [pl.Series("prediction", classes).gather(decided.argmax(axis=1)), *by_class]
    return [
        *(pl.Series(f"prediction_{name}", decided[:, index].astype(int)) for index, name in enumerate(classes)),
        *by_class,
    ]
