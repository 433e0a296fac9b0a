"""What a trial's settings must say about its labels."""

from dataclasses import dataclass

import polars as pl

from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.errors import ConfigError, DataError

_SELF_EVIDENT = ({"0", "1"}, {"false", "true"}, {"no", "yes"})


@dataclass(frozen=True)
class Target:
    """None leaves a setting to the server."""

    labels: list[str]
    task: str | None = None
    positive: str | None = None
    note: str | None = None


def describe_target(labels: pl.DataFrame, *, task: str | None, positive: str | None, class_codes: bool) -> Target:
    """`class_codes` says that whole numbers name classes, as they do in MATLAB benchmark sets."""
    for column in labels:
        if column.drop_nulls().n_unique() < 2:
            raise DataError(f"The label {quote(column.name)} has fewer than two values. Choose another with --label.")
    if labels.width > 1:
        if task not in (None, "multilabel"):
            raise ConfigError(f"Several labels make a multilabel task, not {task}. Drop --task, or give one --label.")
        return Target(labels.columns, "multilabel", positive)
    name = labels.columns[0]
    counts = dict(labels.to_series().drop_nulls().alias("class").value_counts().rows())
    classes = sorted(counts)
    if task == "multilabel" or (task == "binary" and len(classes) != 2):
        raise ConfigError(f"The one label {quote(name)}, with {len(classes):,} values, is no {task} task. Drop --task.")
    if len(classes) != 2 or task not in (None, "binary"):
        if positive is not None:
            raise ConfigError(f"--positive is for a binary task, and {quote(name)} does not give one. Drop it.")
        whole = (
            class_codes and len(classes) <= labels.height / 2 and all(code.lstrip("-").isdigit() for code in classes)
        )
        return Target(labels.columns, task or ("multiclass" if whole else None))
    if positive is not None and positive not in classes:
        raise ConfigError(f"--positive {quote(positive)} is not a class of {quote(name)}: {quote_some(classes)}.")
    if positive is not None or {value.lower() for value in classes} in _SELF_EVIDENT:
        return Target(labels.columns, "binary", positive)
    if classes == ["0.0", "1.0"]:
        return Target(labels.columns, "binary", "1.0")
    rarer = min(reversed(classes), key=counts.__getitem__)
    return Target(
        labels.columns,
        "binary",
        rarer,
        f"Took the rarer class, {quote(rarer)}, as positive. To change that, pass --positive.",
    )
