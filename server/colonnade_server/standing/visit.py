"""A job beside `colonnade serve`, from the job's side. It gets its turn and its links from `serve`."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self, TypeVar

from colonnade_common import progress
from colonnade_common.errors import AbsentError, ColonnadeError, LinkLostError, public_kind
from colonnade_common.federation.schema import Federation
from colonnade_common.link.link import Link
from colonnade_common.link.sockets import KernelCounter
from colonnade_common.wire.job_pb2 import Offer
from colonnade_server.standing.line import Ended, Line, Moved, Take, Taken, Ticket, Turn, Unapproved, desk_path
from colonnade_server.standing.store import Ending, Progress

log = logging.getLogger(__name__)

T = TypeVar("T")
_PAUSE_SECONDS = 0.25  # between reports of progress, and between dials


class Visit:
    def __init__(self, config: Federation, *, is_worker: bool = False) -> None:
        self._config, self._is_worker = config, is_worker
        self._line: Line | None = None
        self._turn = asyncio.Event()

    @classmethod
    async def find(cls, config: Federation) -> Self | None:
        with suppress(OSError):
            await (await Line.dial(desk_path(config))).close()
            return cls(config)
        return None

    async def attend(self, work: Callable[[], Awaitable[T]], *, job: str, kind: str, study: str) -> T:
        """Do `work` in its turn, through any restarts of `serve`, unless it is cancelled there."""
        reached: Progress | None = None

        def observe(stage: str, done: int, total: int) -> None:
            nonlocal reached
            reached = Progress(stage=stage, done=done, total=total)

        async def in_turn() -> T:
            await self._turn.wait()
            progress.observer.set(observe)
            return await work()

        async def report() -> None:
            while True:
                await asyncio.sleep(_PAUSE_SECONDS)
                if self._line and reached:
                    await self._line.send(Moved(progress=reached))

        async def listen() -> None:
            names = {"job": job, "kind": kind, "study": study, "purpose": self._config.job.purpose}
            while True:
                self._line = line = await self._dial(self._config.network.rejoin_seconds)
                await line.send(Ticket(**names, is_worker=self._is_worker, has_begun=self._turn.is_set()))
                while isinstance(message := await line.receive(), Turn):
                    self._turn.set()
                if isinstance(message, Ended):
                    raise ColonnadeError(message.ending.detail, public="has cancelled the job.")
                self._line = None
                await line.close()

        self._turn.clear()
        if not self._is_worker:
            log.info("Submitted job %s to `colonnade serve`. It starts in its turn.", job[:8])
        working, listening = asyncio.create_task(in_turn()), asyncio.create_task(listen())
        tasks, ending = [working, listening, asyncio.create_task(report())], Ending(status="finished")
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                listening.result()
            return working.result()
        except BaseException as error:
            ending = _ending(error)
            raise
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if line := self._line:
                self._line = None
                await line.send(Ended(ending=ending))
                await line.close()

    async def step_aside(self, offers: Mapping[str, Offer], seconds: float) -> bool:
        """Let other jobs run until the sites have answered these offers. Return whether they did within `seconds`."""
        self._turn.clear()
        if self._line:
            await self._line.send(Unapproved(offers={name: own.SerializeToString() for name, own in offers.items()}))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._turn.wait(), seconds)
        return self._turn.is_set()

    async def take(self, roster: Sequence[str], *, seconds: float, remedy: str) -> dict[str, Link]:
        line = await self._dial(seconds)
        try:
            await line.send(Take(roster=list(roster), seconds=seconds, remedy=remedy))
            taken = await line.receive()
            if isinstance(taken, Taken) and taken.absence:
                raise AbsentError(taken.absence)
            if not isinstance(taken, Taken) or not (sockets := await line.receive_sockets()):
                raise LinkLostError("the link to `colonnade serve` dropped.")
        finally:
            await line.close()
        counters = dict(zip(taken.counted, map(KernelCounter, sockets[len(roster) :]), strict=True))
        return {
            name: Line(own).link(name, self._config.network, counters.get(name))
            for name, own in zip(roster, sockets, strict=False)
        }

    async def _dial(self, seconds: float) -> Line:
        deadline = time.monotonic() + seconds
        while True:
            with suppress(OSError):
                return await Line.dial(desk_path(self._config))
            if time.monotonic() >= deadline:
                raise AbsentError(f"`colonnade serve` has stopped, and did not come back within {seconds:g} s.")
            await asyncio.sleep(_PAUSE_SECONDS)


def _ending(error: BaseException) -> Ending:
    """Analysts see the list of jobs, so it has only what a peer would be told."""
    if isinstance(error, asyncio.CancelledError):
        return Ending(status="cancelled", detail="Its command was stopped.")
    failure = error if isinstance(error, ColonnadeError) else ColonnadeError("")
    return Ending(status="failed", detail=f"server: {failure.public}", error=public_kind(failure))
