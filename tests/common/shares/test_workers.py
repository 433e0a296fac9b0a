"""A matrix on Dask workers that retire, pause and spill. They run in this process, on loopback."""

import asyncio
from contextlib import asynccontextmanager

import dask
import numpy as np
import pytest
from distributed import Scheduler, Worker
from distributed.core import Status

from colonnade_common.errors import ConfigError, LinkLostError
from colonnade_common.shares import cluster
from colonnade_common.shares.matrices import Product, add_times

ARRAY, OPERAND = np.arange(48 * 50, dtype=np.uint64).reshape(48, 50), np.eye(50, dtype=np.uint64)[::-1].copy()
HERE = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(autouse=True)
def _looks_often(monkeypatch):
    monkeypatch.setattr(cluster, "_LOOK_SECONDS", 0.05)


@asynccontextmanager
async def running(folder):
    options = {"nthreads": 1, "local_directory": folder, "memory_limit": "100GB", **HERE}
    with dask.config.set({"distributed.worker.memory.pause": False}):
        async with (
            asyncio.timeout(60),
            Scheduler(port=0, **HERE) as scheduler,
            Worker(scheduler.address, **options) as first,
            Worker(scheduler.address, **options) as second,
        ):
            yield scheduler, first, second


async def assert_multiplies(matrix):
    found = await matrix.compute(Product(add_times, OPERAND, ARRAY.shape), range(len(ARRAY)))
    np.testing.assert_array_equal(found, ARRAY @ OPERAND)


@pytest.mark.parametrize("written", [24, 48])
def test_a_retired_worker_costs_nothing_and_the_last_ones_loss_is_noticed(tmp_path, written):
    async def story():
        async with running(tmp_path) as (scheduler, first, second), cluster.connect(scheduler.address) as workers:
            await (matrix := workers.matrix(48)).write(slice(0, written), ARRAY[:written])
            assert await scheduler.retire_workers([first.address], close_workers=True)
            await matrix.write(slice(written, 48), ARRAY[written:])
            await assert_multiplies(matrix)
            await second.close()
            with pytest.raises(LinkLostError, match="lost a worker"):
                await assert_multiplies(matrix)

    asyncio.run(story())


def test_what_a_worker_spills_is_encrypted(tmp_path):
    async def story():
        async with running(tmp_path) as (scheduler, *both), cluster.connect(scheduler.address) as workers:
            for worker in both:
                worker.data.fast.n = 0  # as if its memory were full
            await (matrix := workers.matrix(48)).write(slice(0, 48), ARRAY)
            for _ in range(2):
                await assert_multiplies(matrix)
                spilled = b"".join(path.read_bytes() for path in tmp_path.rglob("storage/*"))
                assert len(spilled) > ARRAY.nbytes
                assert not any(row[:2].tobytes() in spilled for row in [*ARRAY, *(ARRAY @ OPERAND)])
                assert workers._key not in spilled

    asyncio.run(story())


def test_a_worker_that_stays_paused_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_PAUSED_SECONDS", 0.2)

    async def story():
        async with running(tmp_path) as (scheduler, first, _), cluster.connect(scheduler.address) as workers:
            await (matrix := workers.matrix(48)).write(slice(0, 48), ARRAY)
            first.status = Status.paused
            with pytest.raises(ConfigError, match=f"{first.address} is out of memory"):
                await assert_multiplies(matrix)

    asyncio.run(story())
