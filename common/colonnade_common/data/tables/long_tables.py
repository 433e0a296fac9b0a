"""Tables in which an ID's rows are different events or different measures, and so cannot stand in for each other."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.tables.cells import stack
from colonnade_common.data.tables.column import Column
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.limits import BLOCK_CELLS
from colonnade_common.errors import DataError

_TIME_NAME = re.compile(r"(?i)(?<![a-z])(date|time|timestamp|day|week|month|quarter|year|visit|wave|period)(?![a-z])")
_MOST_ROWS = 20_000
_MOST_MEASURES = 10  # a long table has few columns of numbers


@dataclass(frozen=True)
class Divider:
    """A column that tells one ID's rows apart."""

    position: int
    dated: bool
    starts_earliest: bool  # in every ID's first row


def find_dividers(source: Source, ids: pl.Series, skipped: Collection[int]) -> list[Divider]:
    """Excluded columns count too: leaving a date out does not make later rows any earlier."""
    positions = [at for at in range(len(source.names)) if at not in skipped and source.has_text(at)]
    if not positions:
        return []
    rows, people = _sample(ids, min(_MOST_ROWS, max(BLOCK_CELLS // len(positions), 100)))
    cells = Column.of_text(source, _cells(source, positions, rows), np.tile(rows, len(positions)))
    vocabulary, shape = cells.vocabulary, (len(positions), len(rows))
    codes, present = cells.codes.reshape(shape), ~cells.absent.reshape(shape)
    numbers = np.fmax.reduce(list(vocabulary.numbers.values()))[codes]
    numeric = np.isfinite(numbers).sum(axis=1) > present.sum(axis=1) / 2
    ranks = np.reshape([_ranks_within(own, people) for own in numbers[numeric][:_MOST_MEASURES]], (-1, len(rows)))
    dividers = []
    for index, position in enumerate(positions):
        words, owners = codes[index, present[index]].astype(np.int64), people[present[index]]
        pairs, distinct = len(np.unique(words * len(rows) + owners)), len(np.unique(words))
        if pairs == (seen := len(np.unique(owners))):
            continue
        dates = vocabulary.datelike[words].mean() >= 0.9
        dated = dates or bool(_TIME_NAME.search(source.names[position]))
        if numeric[index]:  # as the numbers of visits or tests do, but no measurement
            divides = pairs == len(words) and distinct <= 2 * np.bincount(owners).max()
        else:
            divides = pairs - seen >= 0.9 * (len(words) - seen) or _sets_the_scale(words, ranks[:, present[index]])
        if dated or (divides and 3 * distinct <= len(words)):
            order = numbers[index]
            if dates:
                with suppress(DataError):
                    order = Column(source, "", vocabulary, codes[index], rows).dates(None)[0]
            firsts = order[np.unique(people, return_index=True)[1]][people]
            dividers.append(Divider(position, dated, bool((firsts <= order)[present[index]].all())))
    return dividers


def _sample(ids: pl.Series, most: int) -> tuple[Indices, Indices]:
    """Return the rows of some repeated IDs, in order, and a number for each one's ID."""
    repeated = (ids.is_duplicated() & ids.is_not_null()).arg_true()
    rows = np.sort(repeated.gather(ids.gather(repeated).rank("ordinal").arg_sort()[:most]).to_numpy().astype(np.int64))
    return rows, ids.gather(rows).rank("dense").to_numpy().astype(np.int64) - 1


def _cells(source: Source, positions: list[int], rows: Indices) -> pl.Series:
    """Return `rows` of the columns at `positions`, end to end."""
    parts, start = [], 0
    for block in source.blocks(positions):
        own = rows[(start <= rows) & (rows < start + len(block.lines))] - start
        parts.append([column.gather(own) for column in block.columns])
        start += len(block.lines)
    return stack([part for column in zip(*parts, strict=True) for part in column])


def _ranks_within(values: Floats, people: Indices) -> Floats:
    """Return how far each value ranks from the mean of its ID's, and 0 where there is none."""
    frame = pl.DataFrame({"rank": pl.Series(values, nan_to_null=True).rank(), "person": people})
    return frame.select(pl.col("rank") - pl.col("rank").mean().over("person")).to_series().fill_null(0).to_numpy()


def _sets_the_scale(words: Indices, ranks: Floats) -> bool:
    """Whether the words explain most of how some column varies within an ID, as the names of tests do."""
    _, kinds, sizes = np.unique(words, return_inverse=True, return_counts=True)
    return any((np.bincount(kinds, own) ** 2 / sizes).sum() > own @ own / 2 for own in ranks)
