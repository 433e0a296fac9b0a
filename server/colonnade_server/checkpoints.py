"""Checkpoints of the whole federation. The server writes its own last, so every client has whatever it has."""

import logging
import time
from collections.abc import Callable, Sequence

from colonnade_common.link.link import Link, gather
from colonnade_common.storage.checkpoints import STAGES, CheckpointStore
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Accept, Checkpoint, Checkpointed, Resume

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, store: CheckpointStore | None = None, *, every: float = 0) -> None:
        self._store, self._every = store, every
        self._serials: dict[str, int] = {}
        self._last = time.monotonic()

    async def agree(self, links: Sequence[Link], answers: Sequence[Accept]) -> None:
        """Go on from the newest checkpoint of each stage that every party can read, as far as each stage has one."""
        assert self._store is not None
        own, latest = self._store.readable(), self._store.latest()
        held = {link.peer: {(c.stage, c.serial) for c in a.checkpoints} for link, a in zip(links, answers, strict=True)}
        for stage in (stage for stage in STAGES[1:] if stage in latest):
            common = [
                serial
                for found, serial in own
                # A client that selection left without a column has no later checkpoint, and needs none.
                if found == stage
                and all((stage, serial) in held[name] for name in self._store.read(stage, serial)["clients"])
            ]
            if serial := max(common, default=0):
                self._serials[stage] = serial
            if serial != latest[stage]:
                log.warning("A party has lost its newest checkpoint, so the job goes on from an earlier point.")
                break
        self._store.go_back_to({"start": 1, **self._serials})
        await gather(link.send(Resume(checkpoints=self._serials)) for link in links)

    def restored(self, stage: str) -> State | None:
        """Return the state that an interrupted attempt saved for `stage`."""
        if self._store is None or stage not in self._serials:
            return None
        state: State = self._store.read(stage, self._serials[stage])["state"]
        return state

    async def save(self, stage: str, links: Sequence[Link], state: State) -> None:
        if self._store is None:
            return
        serial = self._serials.get(stage, 0) + 1
        await gather(link.send(Checkpoint(stage=stage, serial=serial)) for link in links)
        await gather(link.receive(Checkpointed) for link in links)
        self._store.write(stage, serial, {"clients": [link.peer for link in links], "state": state})
        self._serials[stage], self._last = serial, time.monotonic()

    async def save_if_due(self, links: Sequence[Link], snapshot: Callable[[], State]) -> bool:
        """Call this between steps of training, while every client waits for the server's word."""
        if due := self._store is not None and time.monotonic() - self._last >= self._every:
            await self.save("train", links, snapshot())
        return due
