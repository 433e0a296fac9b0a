"""A party's matrices on its own Dask workers. They get blocks and operands, and never a link or a mask's seed."""

import asyncio
import math
import secrets
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

import numpy as np

from colonnade_common.arrays import Array, blocks
from colonnade_common.config.links import is_private_cluster
from colonnade_common.errors import ColonnadeError, ConfigError, LinkLostError
from colonnade_common.extras import require_extra
from colonnade_common.shares.masks import SEED_BYTES
from colonnade_common.shares.matrices import Matrix, Piece, Product, add_times, added
from colonnade_common.shares.ring import WIDE
from colonnade_common.shares.spilling import Spillable

T = TypeVar("T")

_CONNECT_SECONDS = 20
_LOOK_SECONDS, _PAUSED_SECONDS = 1.0, 120.0
_BLOCKS_A_WORKER = 4  # at the least, so that a short table is spread too
_LOST = "lost a worker of its cluster."


@dataclass(frozen=True)
class _Block:
    rows: slice
    worker: str
    future: Any


@dataclass(frozen=True, repr=False)  # Dask logs a task that fails
class _Task:
    product: Product
    key: bytes

    def of(self, pieces: Sequence[Piece]) -> Spillable:
        return Spillable(self.product.of((block.plain(self.key), rows, at) for block, rows, at in pieces), self.key)


class DaskCluster:
    def __init__(self, client: Any) -> None:
        self._client, self._turns = client, count()
        self._key = secrets.token_bytes(SEED_BYTES)  # of whatever the workers spill
        self._workers: list[str] = []
        self._paused_since = math.inf

    def matrix(self, rows: int) -> Matrix:
        return _ClusterMatrix(self, most_rows=-(-rows // (_BLOCKS_A_WORKER * len(self._workers))))

    async def enlist(self, address: str) -> None:
        """Take the workers that are there now, if they and the scheduler are fit for use."""
        with suppress(TimeoutError):
            await self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        self._workers = sorted(await self._statuses())
        if not self._workers:
            raise ConfigError(f"the Dask scheduler at {address} has no worker. Start one, or remove `cluster`.")
        if exposed := [worker for worker in self._workers if not is_private_cluster(worker)]:
            raise ConfigError(f"the Dask worker at {exposed[0]} has no TLS, and is beyond loopback. Give it TLS.")
        probe = _Task(Product(add_times, np.zeros((1, 1), WIDE), (1, 1)), self._key)
        # `run` passes the scheduler unread, and a task does not.
        for member, attempt in {
            "a Dask worker": lambda: self._client.run(probe.of, [], workers=self._workers),
            f"the Dask scheduler at {address}": lambda: self._submit(probe, [], self._workers[0]),
        }.items():
            try:
                await self._awaited(attempt)
            except ColonnadeError:
                raise
            except Exception as error:  # it is whatever that member raised
                raise ConfigError(
                    f"{member} cannot load this job's code ({_in_brief(error)}). "
                    "Install this release of Colonnade, with the extra `cluster`, at the scheduler and at each worker."
                ) from None

    async def put(self, rows: slice, array: Array) -> _Block:
        async def scatter() -> _Block:
            worker = self._workers[next(self._turns) % len(self._workers)]
            [future] = await self._client.scatter([Spillable(array, self._key)], workers=[worker], hash=False)
            return _Block(rows, worker, future)

        return await self._awaited(scatter)

    async def compute(self, product: Product, by_worker: dict[str, list[Piece]]) -> list[Array]:
        task = _Task(product, self._key)
        # Dask's own gather prints a traceback when two tasks fail.
        parts = await self._awaited(
            lambda: asyncio.gather(*(self._submit(task, pieces, worker) for worker, pieces in by_worker.items()))
        )
        return [part.plain(self._key) for part in parts]

    def _submit(self, task: _Task, pieces: Sequence[Piece], worker: str) -> Any:
        """A worker that was retired has handed its blocks on, and the scheduler knows to whom."""
        workers = [worker] if worker in self._workers else self._workers
        return self._client.submit(task.of, pieces, workers=workers, pure=False)

    async def _awaited(self, start: Callable[[], Awaitable[T]]) -> T:
        """Dask would wait for ever for a worker that has left or is paused. If one has left, `start` again."""
        with _noticing_loss():
            work = asyncio.ensure_future(start())
            try:
                while True:
                    await asyncio.wait([work], timeout=_LOOK_SECONDS)
                    succeeded = work.done() and not work.cancelled() and not work.exception()
                    if not succeeded and await self._have_workers_left():
                        _abandon(work)
                        work = asyncio.ensure_future(start())
                    elif work.done():
                        self._paused_since = math.inf
                        return work.result()
            finally:
                _abandon(work)

    async def _have_workers_left(self) -> bool:
        statuses, before = await self._statuses(), self._workers
        if not (staying := [worker for worker in before if worker in statuses]):
            raise LinkLostError(_LOST)
        self._workers = staying
        paused = [worker for worker in staying if statuses[worker] == "paused"]
        self._paused_since = min(self._paused_since, time.monotonic()) if paused else math.inf
        if time.monotonic() > self._paused_since + _PAUSED_SECONDS:
            raise ConfigError(
                f"the Dask worker at {paused[0]} is out of memory, and has been paused for {_PAUSED_SECONDS:g} s. "
                "Raise its --memory-limit, or add workers."
            )
        return staying != before

    async def _statuses(self) -> dict[str, str]:
        """Of the workers that are not leaving."""
        workers = (await self._client.scheduler.identity())["workers"]
        return {
            worker: about["status"] for worker, about in workers.items() if about["status"] in ("running", "paused")
        }


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[DaskCluster]:
    """TLS is Dask's own, from its configuration at this site."""
    require_extra("cluster", f'cluster = "{address}"')
    from distributed import Client

    try:
        client = await Client(address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS)
    except (OSError, TypeError, RuntimeError) as error:
        raise ConfigError(
            f"cannot use the Dask scheduler at {address}: {error}. Check that it runs, and Dask's TLS settings here."
        ) from None
    try:
        await (cluster := DaskCluster(client)).enlist(address)
        yield cluster
    finally:
        await client.close()


@dataclass
class _ClusterMatrix:
    cluster: DaskCluster
    most_rows: int
    blocks: list[_Block] = field(default_factory=list)

    async def write(self, rows: slice, block: Array) -> None:
        for part in blocks(len(block), self.most_rows):
            self.blocks.append(
                await self.cluster.put(slice(rows.start + part.start, rows.start + part.stop), block[part])
            )

    async def compute(self, product: Product, rows: range) -> Array:
        """Each worker gets one task, for all of its blocks among `rows`."""
        by_worker: dict[str, list[Piece]] = {}
        for block in self.blocks[bisect_right(self.blocks, rows.start, key=lambda block: block.rows.stop) :]:
            first, start, stop = block.rows.start, max(block.rows.start, rows.start), min(block.rows.stop, rows.stop)
            if start >= stop:
                break
            piece = block.future, slice(start - first, stop - first), slice(start - rows.start, stop - rows.start)
            by_worker.setdefault(block.worker, []).append(piece)
        return added([np.zeros(product.shape, product.operand.dtype), *await self.cluster.compute(product, by_worker)])


def _abandon(work: asyncio.Future[Any]) -> None:
    work.cancel()
    work.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio would log it


def _in_brief(error: BaseException) -> str:
    return repr(error.__cause__ or error)[:200]


@contextmanager
def _noticing_loss() -> Iterator[None]:
    """A worker's blocks go with it. The job then resumes as after a lost link, and shares them out among the rest."""
    from distributed import KilledWorker

    try:
        yield
    except (CancelledError, asyncio.CancelledError, KilledWorker, KeyError, OSError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise LinkLostError(_LOST) from error
