"""Turning typed columns into a standardised matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.tables.cells import match_categories, quote
from colonnade_common.data.tables.limits import BLOCK_CELLS, MAX_FLOAT64_CELLS, MAX_OUTPUTS
from colonnade_common.data.tables.spellings import MILLISECONDS_A_DAY
from colonnade_common.errors import DataError
from colonnade_common.storage.state import State


@dataclass(frozen=True, eq=False)
class Cleaner:
    """Standardises numbers, dates (as days since 1970) and the indicators of categories.

    A missing cell, or a category that the fitted rows lack, gives NaN. A constant column gives 0.
    """

    columns: dict[str, str]  # the type of each column that is read
    categories: dict[str, list[str]]
    mean: Floats
    deviation: Floats
    dtype: str

    @classmethod
    def fit(cls, features: pl.DataFrame, rows: Indices) -> Self:
        columns = kinds_of(features)
        categories = {
            column.name: sorted(column.gather(rows).drop_nulls().unique().cast(pl.String).to_list())
            for column in features
            if columns[column.name] == "category"
        }
        width = sum(len(_indicated(categories[name])) if name in categories else 1 for name in columns)
        if width > MAX_OUTPUTS:
            widest = max(categories, key=lambda name: len(categories[name]), default="")
            raise DataError(
                f"The table's categories expand it to {width:,} columns, and the limit is {MAX_OUTPUTS:,}. "
                f"Exclude some, starting with {quote(widest)}."
            )
        large = features.height * width > MAX_FLOAT64_CELLS or pl.Float32 in set(features.dtypes)
        cleaner = cls(columns, categories, np.zeros(width), np.zeros(width), "float32" if large else "float64")
        for outputs, values in cleaner._unscaled(features, rows):
            cleaner.mean[outputs], cleaner.deviation[outputs] = _moments(values)
        return cleaner

    def transform(self, features: pl.DataFrame, rows: Indices) -> Floats:
        """Return rows × outputs, in the order of `rows`. A column that `features` lacks is all missing."""
        result = np.empty((len(rows), len(self.mean)), self.dtype)
        factor = np.divide(1, self.deviation, out=np.zeros(len(self.mean)), where=self.deviation > 0)
        for outputs, values in self._unscaled(features, rows):
            values -= self.mean[outputs, None]
            values *= factor[outputs, None]
            result[:, outputs] = values.T
        return result

    def unscale(self, output: int, value: float) -> float:
        """Return a standardised value in the column's own units."""
        return float(value * self.deviation[output] + self.mean[output])

    @cached_property
    def _outputs(self) -> list[tuple[str, str | None]]:
        return [
            (name, category)
            for name in self.columns
            for category in (_indicated(self.categories[name]) if name in self.categories else [None])
        ]

    @cached_property
    def names(self) -> list[str]:
        return [name if category is None else f"{name}={category}" for name, category in self._outputs]

    @cached_property
    def sources(self) -> list[str]:
        """The table's column behind each output."""
        return [name for name, _ in self._outputs]

    def columns_behind(self, outputs: Indices) -> dict[str, str]:
        """Return the part of `columns` on which `outputs` depend."""
        return {self.sources[output]: self.columns[self.sources[output]] for output in outputs}

    def state(self) -> State:
        # Names are values, never keys, so that none can be mistaken for a part of the format.
        columns = [[name, kind, self.categories.get(name)] for name, kind in self.columns.items()]
        return {"columns": columns, "mean": self.mean, "deviation": self.deviation, "dtype": self.dtype}

    @classmethod
    def from_state(cls, state: State) -> Self:
        columns = {name: kind for name, kind, _ in state["columns"]}
        categories = {name: values for name, kind, values in state["columns"] if kind == "category"}
        return cls(columns, categories, state["mean"], state["deviation"], state["dtype"])

    def _unscaled(self, features: pl.DataFrame, rows: Indices) -> Iterator[tuple[slice, Floats]]:
        """Yield runs of outputs as float64 outputs × rows, a few at a time."""
        by_name = dict(zip(features.columns, features.get_columns(), strict=True))
        step = max(4, BLOCK_CELLS // max(len(rows), 1))
        width = len(self.mean)
        outputs = (values for name in self.columns for values in self._expand(name, by_name.get(name), rows))
        for start in range(0, width, step):
            block = np.empty((min(step, width - start), len(rows)))
            for row in block:
                row[:] = next(outputs)
            yield slice(start, start + len(block)), block

    def _expand(self, name: str, column: pl.Series | None, rows: Indices) -> Iterator[Floats]:
        kind = self.columns[name]
        if column is None:
            yield from np.full((len(_indicated(self.categories[name])) if kind == "category" else 1, 1), np.nan)
        elif kind == "number":
            # Rounding as in training gives a row the same value in a small file and in a large one.
            numbers = column if column.dtype.is_float() else column.cast(pl.Float64)
            yield numbers.to_numpy()[rows].astype(self.dtype, copy=False)
        elif kind == "date":
            yield column.dt.epoch("ms").to_numpy()[rows] / MILLISECONDS_A_DAY
        else:
            known = self.categories[name]
            words = column.cast(pl.String).gather(rows)
            if respelt := match_categories(words.drop_nulls().unique(), set(known)):
                words = words.replace(respelt)
            codes = words.cast(pl.Enum(known), strict=False).to_physical().to_numpy()
            missing = np.isnan(codes)
            for code in range(len(known) - len(_indicated(known)), len(known)):
                yield np.where(missing, np.nan, codes == code)


def type_of(dtype: pl.DataType) -> str:
    return "number" if dtype.is_numeric() else "date" if dtype in (pl.Date, pl.Datetime) else "category"


def kinds_of(features: pl.DataFrame) -> dict[str, str]:
    return {name: type_of(dtype) for name, dtype in features.schema.items()}


def _indicated(categories: Sequence[str]) -> Sequence[str]:
    """Of two categories, the second's indicator says it all."""
    return categories[1:] if len(categories) == 2 else categories


def _moments(values: Floats) -> tuple[Floats, Floats]:
    """Return the mean and population deviation of each row of `values`, which is overwritten. NaN is left out."""
    missing = np.isnan(values)
    present = np.maximum(values.shape[1] - missing.sum(axis=1), 1)
    # Measuring from the least value makes a constant's deviation exactly 0.
    least = np.nan_to_num(np.fmin.reduce(values, axis=1, initial=np.nan))
    values -= least[:, None]
    values[missing] = 0
    mean = values.sum(axis=1) / present
    values -= mean[:, None]
    values[missing] = 0
    return least + mean, np.sqrt(np.square(values, out=values).sum(axis=1) / present)
