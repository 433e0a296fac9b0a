"""A client's checkpoints. The server decides when to write one, and which to restore."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from colonnade_common.link.link import Link
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Checkpoint, Checkpointed


@dataclass(frozen=True)
class Checkpoints:
    store: CheckpointStore | None  # a rehearsal keeps none
    link: Link
    serials: Mapping[str, int]

    def restored(self, stage: str) -> State | None:
        """Return the state that an interrupted attempt saved for `stage`."""
        return self.store.read(stage, self.serials[stage]) if self.store and stage in self.serials else None

    async def save(self, stage: str, state: Callable[[], State], order: Checkpoint | None = None) -> None:
        """Wait for the server's word, and write `state()` unless that says that none is due."""
        if not self.store and stage != "train":  # the server's word on each step of training still paces it
            return
        order = order or await self.link.receive(Checkpoint)
        if order.stage != stage or (order.serial and not self.store):
            raise self.link.violation("a checkpoint of the wrong stage")
        if order.serial and self.store:
            self.store.write(stage, order.serial, state())
            await self.link.send(Checkpointed())

    async def next(self, *kinds: type[Message], snapshot: Callable[[], State]) -> Any:
        """Return the server's next message in training, after writing any checkpoint that it asks for first."""
        while isinstance(message := await self.link.receive_any(*kinds, Checkpoint), Checkpoint):
            await self.save("train", snapshot, message)
        return message
