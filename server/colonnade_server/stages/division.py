"""Which rows train, validate and test, and the order in which every party has them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.partition import Partition
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.seeds import derive
from colonnade_common.tasks.task import Task
from colonnade_common.wire.job_pb2 import Split
from colonnade_server.labels.table import Sample
from colonnade_server.stages.align import Cohort


@dataclass(frozen=True)
class Order:
    """Rows stand in a random order, so that a batch is a range of them. The rows of one ID stand together."""

    cohort: Cohort
    places: Partition[Indices]  # in the cohort
    rows: Partition[Indices]  # of the server's table
    supplied: Mapping[str, Partition[Mask]]  # all rows, unless the client is optional or in a relay group

    @classmethod
    def shuffled(cls, cohort: Cohort, parts: Partition[Mask], random: np.random.Generator) -> "Order":
        def drawn(part: Mask) -> Indices:
            places = random.permutation(np.flatnonzero(part))
            _, firsts, people = np.unique(cohort.persons[places], return_index=True, return_inverse=True)
            return places[np.argsort(firsts[people], kind="stable")]

        places = parts.map(drawn)
        supplied = {name: places.map(mask.__getitem__) for name, mask in cohort.supplied.items()}
        return cls(cohort, places, places.map(cohort.rows.__getitem__), supplied)

    @property
    def people(self) -> Partition[Indices]:
        return self.places.map(self.cohort.persons.__getitem__)

    @property
    def joined(self) -> dict[str, Indices]:
        """The place of each of the job's rows in each client's table."""
        return {name: own[np.concatenate(list(self.places))] for name, own in self.cohort.places.items()}

    async def announce(self, links: Mapping[str, Link]) -> None:
        """In a hidden join, a client hears only how many rows each part has."""
        cohort, taken = self.cohort, np.concatenate(list(self.places))
        train, validation, test = map(len, self.places)

        def rows_at(name: str) -> Indices:
            if cohort.told:
                return cohort.told[name].take(taken)
            own = np.full(len(cohort.rows), NOWHERE, np.int32)
            own[cohort.supplied[name]] = np.unique(cohort.persons[cohort.supplied[name]], return_inverse=True)[1]
            return own.take(taken)

        await gather(
            link.send(
                Split(
                    train=train, validation=validation, test=test, rows=None if cohort.tables else pack(rows_at(name))
                )
            )
            for name, link in links.items()
        )


@dataclass(frozen=True)
class Division:
    order: Order
    task: Task
    classes: list[str]  # binary: negative, positive; multilabel: the label columns; regression: none
    ids: Partition[pl.Series]
    labels: Partition[Floats]  # rows × outputs. Binary and regression have one output; multiclass is one-hot.

    @classmethod
    def of(cls, cohort: Cohort, sample: Sample, *, seed: int, split_seed: int) -> "Division":
        # A client that lacks some rows, and guessed the seed, could tell from its places where the others' IDs lie.
        secret = [] if all(held.all() for held in cohort.supplied.values()) else [split_seed]
        order = Order.shuffled(cohort, sample.parts, np.random.default_rng(derive(seed, "rows", *secret)))
        # The sample has each part in ID order.
        ranks = [np.argsort(np.argsort(places)) for places in order.places]
        ids = Partition(*(part.gather(rank) for part, rank in zip(sample.ids, ranks, strict=True)))
        labels = Partition(*(part[rank] for part, rank in zip(sample.labels, ranks, strict=True)))
        return cls(order, sample.task, sample.classes, ids, labels)
