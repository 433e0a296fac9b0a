"""A party's matrices on its own Dask workers. They get blocks and operands, and never a link, a key or a seed."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np

from colonnade_common.arrays import Array, blocks
from colonnade_common.config.links import is_private_cluster
from colonnade_common.errors import ConfigError, LinkLostError
from colonnade_common.extras import require_extra
from colonnade_common.shares.matrices import Matrix, Product, add_times, added
from colonnade_common.shares.ring import WIDE

_CONNECT_SECONDS = 20
_BLOCKS_A_WORKER = 4  # at the least, so that a short table is spread too


@dataclass(frozen=True)
class _Block:
    rows: slice
    worker: str
    future: Any


class DaskCluster:
    def __init__(self, client: Any, workers: Sequence[str]) -> None:
        self.client, self.workers, self.turns = client, workers, cycle(workers)

    def matrix(self, rows: int) -> Matrix:
        return _ClusterMatrix(self, most_rows=-(-rows // (_BLOCKS_A_WORKER * len(self.workers))))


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
        with suppress(TimeoutError):
            await client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        if not (workers := sorted(await client.nthreads())):
            raise ConfigError(f"the Dask scheduler at {address} has no worker. Start one, or remove `cluster`.")
        if exposed := [worker for worker in workers if not is_private_cluster(worker)]:
            raise ConfigError(f"the Dask worker at {exposed[0]} has no TLS, and is beyond loopback. Give it TLS.")
        try:
            await client.run(Product(add_times, np.zeros((1, 1), WIDE), (1, 1)).of, [], workers=workers)
        except Exception as error:  # it is whatever the worker raised
            raise ConfigError(f"a Dask worker cannot compute ({error!r}). Install this release at each.") from None
        yield DaskCluster(client, workers)
    finally:
        await client.close()


@dataclass
class _ClusterMatrix:
    cluster: DaskCluster
    most_rows: int
    blocks: list[_Block] = field(default_factory=list)

    async def write(self, rows: slice, block: Array) -> None:
        for part in blocks(len(block), self.most_rows):
            worker = next(self.cluster.turns)
            with _noticing_loss():
                [future] = await self.cluster.client.scatter([block[part]], workers=[worker], hash=False)
            self.blocks.append(_Block(slice(rows.start + part.start, rows.start + part.stop), worker, future))

    async def compute(self, product: Product, rows: range) -> Array:
        """Each worker gets one task, for all of its blocks among `rows`."""
        by_worker: dict[str, list[tuple[Any, slice, slice]]] = {}
        for block in self.blocks[bisect_right(self.blocks, rows.start, key=lambda block: block.rows.stop) :]:
            first, start, stop = block.rows.start, max(block.rows.start, rows.start), min(block.rows.stop, rows.stop)
            if start >= stop:
                break
            piece = block.future, slice(start - first, stop - first), slice(start - rows.start, stop - rows.start)
            by_worker.setdefault(block.worker, []).append(piece)
        client = self.cluster.client
        with _noticing_loss():
            tasks = [
                client.submit(product.of, pieces, workers=[worker], pure=False) for worker, pieces in by_worker.items()
            ]
            # Dask's own gather prints a traceback when two tasks fail.
            return added([np.zeros(product.shape, product.operand.dtype), *await asyncio.gather(*tasks)])


@contextmanager
def _noticing_loss() -> Iterator[None]:
    """A worker's blocks go with it. The job then resumes as after a lost link, and shares them out among the rest."""
    from distributed import KilledWorker

    try:
        yield
    except (CancelledError, asyncio.CancelledError, KilledWorker, KeyError, OSError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise LinkLostError("lost a worker of its cluster.") from error
