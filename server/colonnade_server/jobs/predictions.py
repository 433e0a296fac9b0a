"""The table of predictions that training and scoring jobs write."""

from collections.abc import Mapping

import polars as pl

from colonnade_common.arrays import Array, Mask

_OUTPUTS = ("label", "status", "prediction", "score")


def id_columns(written: pl.DataFrame) -> list[pl.Series]:
    """An ID column with the name of an output gets `id_` in front."""
    return [
        column.alias(f"id_{column.name}") if column.name.split("_")[0] in _OUTPUTS else column for column in written
    ]


def status_column(partial: Mask) -> pl.Series:
    return pl.Series("status", ["ok", "partial"]).gather(partial.astype(int))


def series(columns: Mapping[str, Array]) -> list[pl.Series]:
    return [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]


def label_columns(columns: Mapping[str, Array]) -> list[pl.Series]:
    """A whole number is written without a decimal point."""
    return [
        column.cast(pl.String).str.strip_suffix(".0") if column.name == "label" and column.dtype.is_float() else column
        for column in series(columns)
    ]
