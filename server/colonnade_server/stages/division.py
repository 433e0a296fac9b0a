"""Which rows train, validate and test, and the order in which every party has them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.partition import Partition
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.seeds import derive
from colonnade_common.tasks.task import Task
from colonnade_common.wire.job_pb2 import Split
from colonnade_server.labels.table import Sample
from colonnade_server.stages.align import Cohort


@dataclass(frozen=True)
class Order:
    """Rows stand in a random order: a batch is then a range of them, and a place tells a client of no other's IDs."""

    places: Partition[Indices]  # in the cohort
    rows: Partition[Indices]  # of the server's table
    supplied: Mapping[str, Partition[Mask]]  # all rows, unless the client is optional or in a relay group

    @classmethod
    def shuffled(cls, cohort: Cohort, parts: Partition[Mask], random: np.random.Generator) -> "Order":
        places = parts.map(lambda part: random.permutation(np.flatnonzero(part)))
        supplied = {name: places.map(mask.__getitem__) for name, mask in cohort.supplied.items()}
        return cls(places, places.map(cohort.rows.__getitem__), supplied)

    async def announce(self, cohort: Cohort, links: Mapping[str, Link]) -> None:
        position, taken = np.full(len(cohort.rows), -1, np.int32), np.concatenate(list(self.places))
        position[taken] = np.arange(len(taken))
        train, validation, test = map(len, self.places)
        await gather(
            link.send(
                Split(places=pack(position[cohort.supplied[name]]), train=train, validation=validation, test=test)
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
