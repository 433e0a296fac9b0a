"""Which of this client's rows train, validate and test, and where each stands among the job's rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Indices
from colonnade_common.data.partition import Partition
from colonnade_common.link.link import Link
from colonnade_common.models.plan import MAX_ROWS
from colonnade_common.wire.job_pb2 import Split


@dataclass(frozen=True)
class Division:
    """Each part has this client's rows in the job's order. An optional or relay client lacks some rows."""

    sizes: Partition[int]  # the job's rows
    places: Partition[Indices]  # of its own among those
    positions: Partition[Indices]  # among its shared rows, which are in ID order
    rows: Partition[Indices]  # of its table
    ids: Partition[pl.Series]

    @classmethod
    async def receive(cls, link: Link, shared: Indices, ids: pl.Series, *, holds_all: bool) -> "Division":
        split = await link.receive(Split)
        places, sizes = (
            link.array(split.places, np.int32, shared.shape),
            Partition(split.train, split.validation, split.test),
        )
        order, edges = np.argsort(places), np.cumsum([0, *sizes])
        order = order[places[order] >= 0]
        ranked = np.r_[-1, places[order], edges[-1]]
        if (np.diff(ranked) < 1).any() or edges[-1] > (len(order) if holds_all else MAX_ROWS):
            raise link.violation("a split that does not give each of this client's rows a place of its own")
        positions = Partition(*np.split(order, np.searchsorted(places[order], edges[1:3])))
        own = Partition(*(places[part] - edge for part, edge in zip(positions, edges, strict=False)))
        rows = positions.map(shared.__getitem__)
        return cls(sizes, own, positions, rows, rows.map(ids.gather))

    @classmethod
    def to_score(cls, size: int, places: Indices, rows: Indices, ids: pl.Series) -> "Division":
        """Return a job of `size` rows to score, in whose `places` stand these `rows` of the table."""

        def only_test(values: Indices) -> Partition[Indices]:
            return Partition(values[:0], values[:0], values)

        parts = only_test(rows)
        return cls(
            Partition(0, 0, size), only_test(places), only_test(np.arange(len(rows))), parts, parts.map(ids.gather)
        )

    def with_absences(self, own: Partition[Array], *, blank: float) -> tuple[Partition[Array], Partition[pl.Series]]:
        """Return columns and IDs for each of the job's rows. A last column marks those that this client lacks."""

        def columns(values: Array, places: Indices, size: int) -> Array:
            whole = np.full((size, values.shape[1] + 1), blank, values.dtype)
            whole[:, -1] = 1
            whole[places] = np.column_stack([values, np.zeros(len(values))])
            return whole

        def ids(held: pl.Series, places: Indices, size: int) -> pl.Series:
            return pl.repeat("", size, eager=True).scatter(places, held) if size else held

        parts = self.places, self.sizes
        return Partition(*map(columns, own, *parts)), Partition(*map(ids, self.ids, *parts))

    def spread(self, own: Partition[Array]) -> Partition[Array]:
        """Return a row for each of the job's rows, with zeros for those that another member holds."""

        def part(values: Array, places: Indices, size: int) -> Array:
            if len(values) == size:
                return values
            whole = np.zeros((size, *values.shape[1:]), values.dtype)
            whole[places] = values
            return whole

        return Partition(*map(part, own, self.places, self.sizes))
