"""The table of predictions that training and scoring jobs write."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import Table
from colonnade_common.tasks.task import Task

_OUTPUTS = ("label", "status", "prediction", "score", "points")
_PLACE = "table_row"


def id_columns(written: pl.DataFrame) -> list[pl.Series]:
    """An ID column with the name of an output gets `id_` in front."""
    return [
        column.alias(f"id_{column.name}") if column.name.split("_")[0] in _OUTPUTS else column for column in written
    ]


def row_columns(table: Table, rows: Indices, settings: TableSettings) -> list[pl.Series]:
    """Return the IDs of `rows`, and where IDs may repeat, each row's place in the table, from 1."""
    columns = id_columns(table.id_columns[rows])
    if settings.duplicates != "keep":
        return columns
    renamed = (column.alias(f"id_{_PLACE}") if column.name == _PLACE else column for column in columns)
    return [*renamed, pl.Series(_PLACE, rows + 1)]


def status_column(partial: Mask) -> pl.Series:
    return pl.Series("status", ["ok", "partial"]).gather(partial.astype(int))


def series(columns: Mapping[str, Array]) -> list[pl.Series]:
    return [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]


def baseline_hazards(summary: Mapping[str, Any]) -> list[list[float | None]]:
    """Return each chosen time with its cumulative hazard. A row to score does not say its stratum."""
    points = summary.get("baseline_survival", ())
    return [[point["time"], point["cumulative_hazard"]] for point in points if "stratum" not in point]


def survival_columns(hazards: Sequence[Sequence[Any]], margins: Floats) -> list[pl.Series]:
    """The column of a time that is suppressed is blank."""
    risks = np.exp(margins[:, 0].clip(max=700))
    return series({f"survival_{time:.10g}": np.exp(-(hazard or np.nan) * risks) for time, hazard in hazards})


def points_columns(scale: Sequence[float] | None, task: Task, scores: Floats) -> list[pl.Series]:
    """`scale` is as `ModelSettings.points_scale`."""
    if not scale:
        return []
    return [pl.Series("points", np.rint(scale[0] - scale[1] * task.margins(scores[:, 0])), pl.Int64)]


def label_columns(columns: Mapping[str, Array]) -> list[pl.Series]:
    """A whole number is written without a decimal point."""
    return [
        column.cast(pl.String).str.strip_suffix(".0") if column.name == "label" and column.dtype.is_float() else column
        for column in series(columns)
    ]
