"""Independent operations that share their rounds.

Every party must draw its masks in the same order. asyncio's tasks run in the order in which messages happen to arrive,
so the branches of a program are stepped here instead: each in turn, until it waits for the next round.
"""

import asyncio
import types
from collections.abc import Coroutine, Generator, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from colonnade_common.shares.engine import Exchange

T = TypeVar("T")
_WAITING = object()


class Rounds:
    """One party's rounds. Several of its programs can share them."""

    def __init__(self) -> None:
        self.queued: list[Exchange] = []
        self._in_branch = False

    async def next(self) -> None:
        """Return once the next round is over. It starts when every branch waits for it."""
        if self._in_branch:
            await _wait()
        elif exchanges := self.queued:
            self.queued = []
            await exchanges[0].engine.carry_out(exchanges)

    async def share(self, branches: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Run `branches` side by side, and return their results in order."""
        running = dict(enumerate(branches))
        results: dict[int, T] = {}
        try:
            while running:
                outer, self._in_branch = self._in_branch, True
                try:
                    for index, branch in list(running.items()):
                        if ended := await _advance(branch):
                            results[index] = ended.value
                            del running[index]
                finally:
                    self._in_branch = outer
                if running:
                    await self.next()
        except (Exception, asyncio.CancelledError):
            for branch in running.values():  # a program may have to wait as it cleans up, which `close` forbids
                with suppress(Exception, asyncio.CancelledError):
                    await _advance(branch, asyncio.CancelledError())
            raise
        finally:
            for branch in running.values():
                branch.close()
        return [results[index] for index in range(len(results))]


@types.coroutine
def _wait() -> Generator[object, None, None]:
    yield _WAITING


@types.coroutine
def _advance(
    branch: Coroutine[Any, Any, Any], ending: BaseException | None = None
) -> Generator[Any, Any, StopIteration | None]:
    """Run `branch` until it ends or waits for a round. Whatever else it waits for is asyncio's business."""
    try:
        request = branch.throw(ending) if ending else branch.send(None)
        while request is not _WAITING:
            try:
                answer = yield request
            except BaseException as error:
                request = branch.throw(error)
            else:
                request = branch.send(answer)
    except StopIteration as ended:
        return ended
    return None
