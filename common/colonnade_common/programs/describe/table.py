"""A party's rows of Table 1: its columns in the shared cohort, overall and by class."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.errors import DataError
from colonnade_common.models.owners import revealing_columns
from colonnade_common.programs.describe.program import MAX_TERMS, REMEDY, ByClass, Statistics
from colonnade_common.programs.published import MAX_NAME, Line, Statistic
from colonnade_common.shares.disclosure import RARE_ROWS

_NOBODY = 1  # a term that is small in every class
_OTHER_LEVELS = "(suppressed)"
_PLACES = 5  # below the first digit of a column's deviation
_LEAST_VARIANCE = 2.0**-11  # of a class, over the column's. Below it, rounding would be over 1% of the deviation.


@dataclass(frozen=True)
class _Entry:
    column: str
    level: str
    statistic: Statistic
    numerator: int
    denominator: int
    guards: Sequence[int]
    class_guards: Sequence[int] = ()  # further ones, for the figures by class
    centre: float = 0
    scale: float = 1


@dataclass(frozen=True)
class TableOne:
    statistics: Statistics
    entries: Sequence[_Entry]

    @classmethod
    def of(cls, features: pl.DataFrame, rows: Indices, *, rare_rows: int) -> Self:
        """Dates are left out."""
        terms, entries = list[Array]([np.ones(len(rows)), np.zeros(len(rows))]), list[_Entry]()
        for column in (column.gather(rows) for column in features if type_of(column.dtype) != "date"):
            needed = 6 if type_of(column.dtype) == "number" else 2 * column.n_unique()
            if len(terms) + needed > MAX_TERMS:
                limit = f"about {MAX_TERMS // 6:,} numbers or {MAX_TERMS // 2:,} levels"
                message = f"has more than Table 1 takes: {limit}. {REMEDY}"
                raise DataError(f"this party {message}", public=message)
            entries += _entries(column, terms)
        matrix, rare_rows = np.column_stack(terms), max(rare_rows, RARE_ROWS)
        guards = np.zeros((len(entries), len(terms)), np.bool_)
        for row, entry in zip(guards, entries, strict=True):
            row[[*entry.guards, *entry.class_guards]] = True
        opened = np.flatnonzero(~(guards & (matrix.sum(axis=0) < rare_rows)).any(axis=1))
        guards[opened[_revealing(matrix[:, [entries[place].numerator for place in opened]])], _NOBODY] = True
        for place, entry in enumerate(entries):
            if entry.statistic == "mean" and entry.class_guards:
                guards[place] |= guards[place + 2]  # it gives the count of missing cells
            if entry.statistic == "deviation":
                guards[place] |= guards[place - 1]  # it needs its mean
        places = (
            np.array([getattr(entry, key) for entry in entries], np.int64) for key in ("numerator", "denominator")
        )
        return cls(Statistics(matrix, next(places), next(places), guards, rare_rows), entries)

    @property
    def most_per_column(self) -> int:
        """The most statistics that any one column has."""
        return max(Counter(entry.column for entry in self.entries).values(), default=0)

    def lines(self, found: ByClass | None, sizes: Sequence[int | None]) -> list[Line]:
        """`sizes` are the classes'. Overall figures need no shares, and follow the same rule."""
        own = self.statistics
        sums = own.terms.sum(axis=0)
        shown = np.array(
            [(sums[[*entry.guards, entry.denominator]] >= own.rare_rows).all() for entry in self.entries], np.bool_
        )
        values = np.full((len(self.entries), 1 + len(sizes)), np.nan)
        values[shown, 0] = sums[own.numerators[shown]] / np.where(own.denominators, sums[own.denominators], 1)[shown]
        if found:
            values[found.shown, 1:] = found.values[found.shown]
        totals, lines = np.array([len(own.terms), *sizes], np.float64), []
        missing = {e.column: row for e, row in zip(self.entries, values, strict=True) if e.statistic == "missing"}
        for place, (entry, ratios) in enumerate(zip(self.entries, values, strict=True)):
            figures = np.rint(ratios)
            if entry.statistic == "mean":
                figures = entry.centre + entry.scale * ratios
            elif entry.statistic == "deviation":
                # Where the count of missing cells is suppressed, Bessel's correction does without it.
                present = totals - np.nan_to_num(missing.get(entry.column, 0))
                variance = (ratios - values[place - 1] ** 2) * present / (present - 1)
                figures = entry.scale * np.sqrt(np.where(variance < _LEAST_VARIANCE, np.nan, variance))
            if entry.statistic in ("mean", "deviation"):
                figures = figures.round(_PLACES - math.floor(math.log10(entry.scale)))
            cells = [None if np.isnan(figure) else figure for figure in figures.tolist()]
            lines.append(
                Line(
                    column=entry.column[:MAX_NAME],
                    level=entry.level[:MAX_NAME],
                    statistic=entry.statistic,
                    values=cells,
                )
            )
        return lines


def without_rare_names(lines: Sequence[Line]) -> list[Line]:
    """A level that is suppressed overall may be one person's cell, so such levels of a column become one line."""
    renamed = (
        line.model_copy(update={"level": _OTHER_LEVELS})
        if line.statistic == "count" and line.values[0] is None
        else line
        for line in lines
    )
    unique = {(line.column, line.level, line.statistic): line for line in renamed}
    # The place of a name in the alphabet would hint at it.
    columns = {column: place for place, column in enumerate(dict.fromkeys(line.column for line in lines))}
    return sorted(unique.values(), key=lambda line: (columns[line.column], line.level == _OTHER_LEVELS))


def _revealing(terms: Floats) -> Mask:
    """Mark the terms that, alone or mixed, single out a row. Their sums by class would give that row's class."""
    deviations = terms.std(axis=0)
    factor = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    # Shifted, since a cell of exactly 0 would count as a missing one.
    return revealing_columns(terms + math.pi, terms.mean(axis=0) + math.pi, factor) if terms.size else factor > 0


def _entries(column: pl.Series, terms: list[Array]) -> Iterator[_Entry]:
    """Add the column's terms, and yield its statistics. Term 0 is 1 in every row, and term `_NOBODY` in none."""
    name, missing = column.name, column.is_null().to_numpy()
    if type_of(column.dtype) == "number" and column.drop_nulls().n_unique() > 2:
        values = column.to_numpy().astype(np.float64)
        centre, scale = float(np.nanmean(values)), float(np.nanstd(values))
        standard, first = np.nan_to_num((values - centre) / scale), len(terms)
        # If nearly all of a class had one value, its mean would be about the few others.
        # And its deviation would count them, if nearly all had one of two.
        distinct, counts = np.unique(values[~missing], return_counts=True)
        commonest = distinct[np.argsort(-counts, kind="stable")]
        varied = [~missing & ~np.isin(values, commonest[:count]) for count in (1, 2)]
        terms += [standard, standard * standard, ~missing, *varied]
        # The overall mean is that of the classes, weighted by their present cells. So it would give the missing ones.
        absent = [first + 5] * bool(missing.any())
        yield _Entry(name, "", "mean", first, first + 2, [first + 3], absent, centre, scale)
        yield _Entry(name, "", "deviation", first + 1, first + 2, [first + 3, first + 4], absent, centre, scale)
        if absent:
            terms.append(missing)
            yield _Entry(name, "", "missing", first + 5, 0, [first + 2, first + 5])
        return
    words = (
        column.cast(pl.String).str.strip_suffix(".0") if type_of(column.dtype) == "number" else column.cast(pl.String)
    )
    levels: dict[str | None, Mask] = {
        level: words.eq_missing(level).to_numpy() for level in words.unique().sort(nulls_last=True)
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
