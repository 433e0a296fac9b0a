"""A party's rows of Table 1: its columns in the shared cohort, overall and by class."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Indices, Mask
from colonnade_common.config.published import Line, Statistic
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.errors import DataError
from colonnade_common.models.description import MAX_TERMS, REMEDY, ByClass, Statistics
from colonnade_common.models.spec import RARE_ROWS


@dataclass(frozen=True)
class _Entry:
    column: str
    level: str
    statistic: Statistic
    numerator: int
    denominator: int
    guards: Sequence[int]
    centre: float = 0
    scale: float = 1


@dataclass(frozen=True)
class TableOne:
    statistics: Statistics
    entries: Sequence[_Entry]

    @classmethod
    def of(cls, features: pl.DataFrame, rows: Indices, *, rare_rows: int) -> Self:
        """Dates are left out."""
        terms, entries = list[Array]([np.ones(len(rows))]), list[_Entry]()
        for column in (column.gather(rows) for column in features if type_of(column.dtype) != "date"):
            entries += _entries(column, terms)
            if len(terms) > MAX_TERMS:
                message = f"has more columns and categories than Table 1 takes, about {MAX_TERMS // 2:,}. {REMEDY}"
                raise DataError(f"this party {message}", public=message)
        guards = np.zeros((len(entries), len(terms)), np.bool_)
        for row, entry in zip(guards, entries, strict=True):
            row[list(entry.guards)] = True
        places = (
            np.array([getattr(entry, key) for entry in entries], np.int64) for key in ("numerator", "denominator")
        )
        return cls(
            Statistics(np.column_stack(terms), next(places), next(places), guards, max(rare_rows, RARE_ROWS)), entries
        )

    @property
    def most_per_column(self) -> int:
        """The most statistics that any one column has."""
        return max(Counter(entry.column for entry in self.entries).values(), default=0)

    def lines(self, found: ByClass | None, sizes: Sequence[int | None]) -> list[Line]:
        """`sizes` are the classes'. Overall figures need no shares, and follow the same rule."""
        own = self.statistics
        sums, rows = own.terms.sum(axis=0), len(own.terms)
        small = sums < own.rare_rows
        values = np.full((len(self.entries), 1 + len(sizes)), np.nan)
        shown = ~(own.guards & small).any(axis=1) & ~small[own.denominators]
        values[shown, 0] = sums[own.numerators[shown]] / sums[own.denominators[shown]]
        if found:
            values[found.shown, 1:] = found.values[found.shown]
        totals, lines = np.array([rows, *sizes], np.float64), []
        missing = {e.column: row for e, row in zip(self.entries, values, strict=True) if e.statistic == "missing"}
        for place, (entry, ratios) in enumerate(zip(self.entries, values, strict=True)):
            figures = np.rint(ratios * totals)
            if entry.statistic == "mean":
                figures = entry.centre + entry.scale * ratios
            elif entry.statistic == "deviation":
                # Where the count of missing cells is suppressed, Bessel's correction does without it.
                present = totals * (1 - np.nan_to_num(missing.get(entry.column, 0)))
                variance = np.maximum(ratios - values[place - 1] ** 2, 0) * present / (present - 1)
                figures = entry.scale * np.sqrt(variance)
            cells = [None if np.isnan(figure) else figure for figure in figures.tolist()]
            lines.append(Line(column=entry.column, level=entry.level, statistic=entry.statistic, values=cells))
        return lines


def _entries(column: pl.Series, terms: list[Array]) -> Iterator[_Entry]:
    """Add the column's terms, and yield its statistics. Term 0 is 1 in every row."""
    name, missing = column.name, column.is_null().to_numpy()
    if type_of(column.dtype) == "number" and column.drop_nulls().n_unique() > 2:
        values = column.to_numpy().astype(np.float64)
        centre, scale = float(np.nanmean(values)), float(np.nanstd(values))
        standard, first = np.nan_to_num((values - centre) / scale), len(terms)
        # If nearly all of a class had one value, its mean would be about the few others.
        varied = ~missing & (values != column.drop_nulls().mode().min())
        terms += [standard, standard * standard, ~missing, varied]
        yield _Entry(name, "", "mean", first, first + 2, [first + 3], centre, scale)
        yield _Entry(name, "", "deviation", first + 1, first + 2, [first + 3], centre, scale)
        if missing.any():
            terms.append(missing)
            yield _Entry(name, "", "missing", first + 4, 0, [first + 2, first + 4])
        return
    words = (
        column.cast(pl.String).str.strip_suffix(".0") if type_of(column.dtype) == "number" else column.cast(pl.String)
    )
    levels: dict[str | None, Mask] = {
        level: words.eq_missing(level).to_numpy() for level in words.unique().sort(nulls_last=True).head(MAX_TERMS)
    }
    # Levels are suppressed from the rarest up, until those suppressed are enough people together. So none can be
    # found by subtraction: a level is shown only if it and all commoner ones are large, and so are the rest as one.
    rising, first = sorted(levels, key=lambda level: int(levels[level].sum())), len(terms)
    terms += [levels[level] for level in rising]
    terms += list(np.cumsum([levels[level] for level in rising[:-1]], axis=0))
    for level in levels:
        rank = rising.index(level)
        guards = [*range(first + rank, first + len(rising)), *[first + len(rising) + rank - 1] * bool(rank)]
        yield _Entry(name, level or "", "missing" if level is None else "count", first + rank, 0, guards)
