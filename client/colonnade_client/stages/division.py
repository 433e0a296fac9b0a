"""Which of this client's rows train, validate and test, and where each stands among the job's rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_client.stages.absence import Absence
from colonnade_client.stages.align import Brought
from colonnade_common.arrays import Array, Indices
from colonnade_common.data.partition import Partition
from colonnade_common.link.link import Link
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.wire.job_pb2 import Split


@dataclass(frozen=True)
class Division:
    """Each part has this client's rows in the job's order. An optional or relay client lacks some rows.

    In a hidden join, it knows only the `sizes`. All of its rows then count as training rows.
    """

    sizes: Partition[int]  # the job's rows
    places: Partition[Indices]  # of its own among those
    positions: Partition[Indices]  # among the rows that it brought, which are in ID order
    rows: Partition[Indices]  # of its table
    ids: Partition[pl.Series]
    order: Indices | None = None  # as `Brought.order`
    periods: int = 1  # in scoring with events, each of the server's rows has this many here

    @classmethod
    async def receive(cls, link: Link, brought: Brought, ids: pl.Series, *, holds_all: bool) -> "Division":
        split = await link.receive(Split)
        sizes = Partition(split.train, split.validation, split.test)
        if brought.order is not None:
            every = np.arange(len(brought.rows))
            places = positions = Partition(every, every[:0], every[:0])
        else:
            own = link.array(split.rows, np.int32, (sum(sizes),))
            if ((own < (0 if holds_all else NOWHERE)) | (own >= len(brought.rows))).any():
                raise link.violation("a split with rows that this client does not supply")
            parts = Partition(*np.split(own, np.cumsum(list(sizes))[:2]))
            places, positions = (
                parts.map(lambda part: np.flatnonzero(part >= 0)),
                parts.map(lambda part: part[part >= 0]),
            )
        rows = positions.map(brought.rows.__getitem__)
        return cls(sizes, places, positions, rows, rows.map(ids.gather), brought.order)

    @classmethod
    def to_score(cls, size: int, places: Indices, rows: Indices, ids: pl.Series) -> "Division":
        """Return a job of `size` rows to score, in whose `places` stand these `rows` of the table."""

        def only_test(values: Indices) -> Partition[Indices]:
            return Partition(values[:0], values[:0], values)

        parts = only_test(rows)
        return cls(
            Partition(0, 0, size), only_test(places), only_test(np.arange(len(rows))), parts, parts.map(ids.gather)
        )

    @property
    def known_rows(self) -> Partition[int]:
        """This client's rows in each part, or in a hidden join the most that they can be."""
        return self.ids.map(len) if self.order is None else self.sizes

    def with_absences(self, own: Partition[Array], absence: Absence) -> tuple[Partition[Array], Partition[pl.Series]]:
        """Return columns and IDs for each of the job's rows."""

        def columns(values: Array, places: Indices, size: int) -> Array:
            whole = absence.row(values).repeat(size, axis=0)
            whole[places] = absence.present(values)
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
