"""What a party's table looked like in training, kept with its part of the model."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.tables.reader import Table
from colonnade_common.data.tables.reading import Reading
from colonnade_common.data.tables.spellings import MILLISECONDS_A_DAY
from colonnade_common.storage.state import State

LEVELS = np.array([0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1])
MEDIAN = 7
_DECILES = slice(3, 12)
_MOST_CODES = 10


@dataclass(frozen=True)
class ColumnProfile:
    """Zeros are counted apart, because no change of unit moves them."""

    missing: int
    zeros: int
    counts: dict[str, int]  # of each category, or of each number if there are few
    quantiles: Floats  # at LEVELS, of the other numbers, or of dates in days
    sizes: Floats  # the same without signs
    bins: Indices  # the numbers between the deciles

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        if isinstance(column.dtype, pl.Categorical):
            counts = dict(sorted(column.drop_nulls().alias("value").value_counts().rows()))
            return cls(column.null_count(), 0, counts, np.zeros(len(LEVELS)), np.zeros(len(LEVELS)), np.zeros(10, int))
        present = measurements(column)
        values = present[present != 0]
        ranks = quantile_ranks(len(values))
        quantiles, sizes = (
            (values[ranks], np.sort(np.abs(values))[ranks]) if len(values) else np.zeros((2, len(LEVELS)))
        )
        few = np.count_nonzero(np.diff(present)) < _MOST_CODES and not (present % 1).any()
        counts = count_codes(present) if few and column.dtype.is_float() else {}
        missing, zeros = len(column) - len(present), len(present) - len(values)
        return cls(missing, zeros, counts, quantiles, sizes, count_bins(values, quantiles))


@dataclass(frozen=True)
class Profile:
    """How each column was read, and how its values were spread.

    It covers every row with an ID, shared or not, since that is what a later file of this party is compared with.
    """

    readings: dict[str, Reading]
    rows: int
    columns: dict[str, ColumnProfile]

    @classmethod
    def fit(cls, table: Table) -> Self:
        columns = {column.name: ColumnProfile.of(column) for column in identified(table)}
        readings = {name: read for name, read in table.readings.items() if name in columns or read.type == "ID"}
        for name, column in columns.items():
            if readings[name].type != "category":
                ends = [*column.quantiles[[0, -1]].tolist(), *([0.0] if column.zeros else [])]
                readings[name] = replace(readings[name], span=[min(ends), max(ends)])
        return cls(readings, table.ids.count(), columns)

    def state(self) -> State:
        # Names are values, never keys, so that none can be mistaken for a part of the format.
        columns = self.columns.values()
        return {
            "readings": [[name, reading.state()] for name, reading in self.readings.items()],
            "rows": self.rows,
            "columns": [[name, own.missing, own.zeros, list(own.counts.items())] for name, own in self.columns.items()],
            "quantiles": np.array([column.quantiles for column in columns]),
            "sizes": np.array([column.sizes for column in columns]),
            "bins": np.array([column.bins for column in columns]),
        }

    @classmethod
    def from_state(cls, state: State | None) -> Self:
        """A model that was saved without a profile gets an empty one, which finds no drift."""
        if state is None:
            return cls({}, 0, {})
        entries = zip(state["columns"], state["quantiles"], state["sizes"], state["bins"], strict=True)
        columns = {
            name: ColumnProfile(missing, zeros, dict(counts), quantiles, sizes, bins)
            for (name, missing, zeros, counts), quantiles, sizes, bins in entries
        }
        return cls({name: Reading.from_state(reading) for name, reading in state["readings"]}, state["rows"], columns)


def identified(table: Table) -> pl.DataFrame:
    """Return the features of the rows that have an ID."""
    whole = not (table.ids.has_nulls() and table.features.width)
    return table.features if whole else table.features.filter(table.ids.is_not_null())


def measurements(column: pl.Series) -> Floats:
    """Return the numbers, or the dates in days, that are present, in order."""
    values = column.dt.epoch("ms").to_numpy() / MILLISECONDS_A_DAY if column.dtype == pl.Datetime else column.to_numpy()
    # A large table is held in 32 bits, and a value must equal itself in a small one.
    with np.errstate(over="ignore"):
        return np.sort(values[~np.isnan(values)].astype(np.float32).clip(-3e38, 3e38)).astype(np.float64)


def quantile_ranks(values: int) -> Indices:
    """Return the place of each quantile among so many sorted values."""
    ranks: Indices = np.round(LEVELS * (values - 1)).astype(int)
    return ranks


def count_bins(ordered: Floats, quantiles: Floats) -> Indices:
    return np.diff([0, *np.searchsorted(ordered, quantiles[_DECILES], side="right"), len(ordered)])


def count_codes(values: Floats) -> dict[str, int]:
    return {f"{value + 0:.10g}": repeats for value, repeats in Counter(values.tolist()).items()}
