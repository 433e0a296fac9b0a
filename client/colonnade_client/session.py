"""What a client's side of a protocol works with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from google.protobuf.message import Message

from colonnade_client.products import Products
from colonnade_client.relay import Relay
from colonnade_client.site.ledger import Ledger
from colonnade_common.config.parties import ClientSettings
from colonnade_common.config.request import Request
from colonnade_common.data.partition import Partition
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.signals import Rows
from colonnade_common.link.link import Link
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Checkpoint, Checkpointed


@dataclass(frozen=True)
class Checkpoints:
    """The server decides when to write a checkpoint, and which one to restore."""

    store: CheckpointStore
    link: Link
    serials: Mapping[str, int]

    def restored(self, stage: str) -> State | None:
        """Return the state that an interrupted attempt saved for `stage`."""
        return self.store.read(stage, self.serials[stage]) if stage in self.serials else None

    async def save(self, stage: str, state: State, order: Checkpoint | None = None) -> None:
        order = order or await self.link.receive(Checkpoint)
        if order.stage != stage:
            raise self.link.violation("a checkpoint of the wrong stage")
        self.store.write(stage, order.serial, state)
        await self.link.send(Checkpointed())


@dataclass(frozen=True)
class Session:
    """One attempt at a training job."""

    name: str
    job: str
    site: ClientSettings
    request: Request
    seed: int
    folder: Path
    link: Link
    products: Products
    ids: Partition[pl.Series]
    # Prepared columns as arrays, in which missing cells are NaN for trees, and otherwise 0, the mean.
    # Only the split network may get signals instead, and then no `preparation`.
    features: Partition[Rows]
    preparation: Preparation | None
    relay: Relay | None
    ledger: Ledger
    checkpoints: Checkpoints

    @property
    def names(self) -> list[str]:
        return self.preparation.names if self.preparation else []

    async def next(self, *kinds: type[Message], snapshot: Callable[[], State]) -> Any:
        """Return the server's next message in training, after writing any checkpoint that it asks for first."""
        while isinstance(message := await self.link.receive_any(*kinds, Checkpoint), Checkpoint):
            await self.checkpoints.save("train", snapshot(), message)
        return message
