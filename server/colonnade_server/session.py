"""What the server's side of a protocol works with."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.federation import Federation
from colonnade_common.config.job import Task
from colonnade_common.data.partition import Partition
from colonnade_common.link.link import Link, gather
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Checkpoint, Checkpointed
from colonnade_server.products import Products


@dataclass(frozen=True)
class Client:
    """A client in training."""

    name: str
    link: Link
    columns: int  # after its steps and selection
    rows: Partition[Mask]  # the rows that it supplies: all, unless it is in a relay group


class Checkpoints:
    """Checkpoints of the whole federation. The server writes its own last, so every client has whatever it has."""

    def __init__(self, store: CheckpointStore | None, *, every: float) -> None:
        self._store, self._every = store, every
        self.serials = store.latest() if store else {}
        self._last = time.monotonic()

    def restored(self, stage: str) -> State | None:
        """Return the state that an interrupted attempt saved for `stage`."""
        return self._store.read(stage, self.serials[stage]) if self._store and stage in self.serials else None

    def due(self) -> bool:
        return self._store is not None and time.monotonic() - self._last >= self._every

    async def save(self, stage: str, links: Sequence[Link], state: State) -> None:
        if self._store is None:
            return
        serial = self.serials.get(stage, 0) + 1
        await gather(link.send(Checkpoint(stage=stage, serial=serial)) for link in links)
        await gather(link.receive(Checkpointed) for link in links)
        self._store.write(stage, serial, state)
        self.serials[stage], self._last = serial, time.monotonic()


@dataclass(frozen=True)
class Session:
    """One attempt at a training job. With no `clients`, it is the baseline: the server's model alone."""

    config: Federation
    seed: int
    folder: Path
    lasting: Path  # the folder of what the server keeps from job to job
    clients: Sequence[Client]
    products: Products
    task: Task
    classes: list[str]  # binary: negative, positive; multilabel: the label columns; regression: none
    ids: Partition[pl.Series]
    # Rows × outputs. Binary and regression have one output; multiclass is one-hot.
    labels: Partition[Floats]
    # The server's own prepared columns, possibly none. Missing cells are NaN for trees, and otherwise 0, the mean.
    features: Partition[Floats]
    names: list[str]
    checkpoints: Checkpoints

    @property
    def links(self) -> list[Link]:
        return [client.link for client in self.clients]

    async def checkpoint(self, snapshot: Callable[[], State]) -> None:
        """Call this between steps of training, while every client waits in its `Session.next`."""
        if self.checkpoints.due():
            await self.checkpoints.save("train", self.links, snapshot())
