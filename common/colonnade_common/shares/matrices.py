"""Where a party keeps a large matrix, and the products with it, a block of rows at a time."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numba
import numpy as np

from colonnade_common.arrays import Array, blocks
from colonnade_common.errors import ConfigError
from colonnade_common.shares import kernels
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import Ring

BLOCK_BYTES = 1 << 21
_THREADED_WORK = 1 << 25  # multiplications, below which a thread costs more than it saves

# Some rows of an array, and their place among the rows of a product.
Piece = tuple[Any, slice, slice]
Kernel = Callable[[Array, slice, Array, Array], None]


@dataclass(frozen=True)
class Product:
    """A sum over blocks of rows. `kernel(result, place, block, operand)` adds one block's part."""

    kernel: Kernel
    operand: Array
    shape: tuple[int, ...]

    def of(self, pieces: Iterable[Piece]) -> Array:
        result = np.zeros(self.shape, self.operand.dtype)
        for array, rows, place in pieces:
            self.kernel(result, place, array[rows], self.operand)
        return result


def add_times(result: Array, place: slice, block: Array, operand: Array) -> None:
    result[place] = kernels.matmul(block, operand)


def add_premultiplied(result: Array, place: slice, block: Array, operand: Array) -> None:
    result += kernels.matmul(operand[:, place], block)


def add_weighted(result: Array, place: slice, block: Array, operand: Array) -> None:
    np.multiply(operand[:, None, place], block.T, out=result[..., place])


class Readable(Protocol):
    async def compute(self, product: Product, rows: range) -> Array: ...


class Matrix(Readable, Protocol):
    async def write(self, rows: slice, block: Array) -> None:
        """Rows come in order."""


class Cluster(Protocol):
    def matrix(self, rows: int) -> Matrix: ...


def row_blocks(rows: int, width: int, ring: Ring) -> list[slice]:
    return list(blocks(rows, BLOCK_BYTES // (width * ring.itemsize)))


class Drawn:
    """A matrix of masks, drawn when its rows are asked for: the sum of one from each seed."""

    def __init__(self, seeds: Sequence[bytes], shape: tuple[int, int], ring: Ring) -> None:
        self._seeds, self.shape, self._ring = seeds, shape, ring

    def __getitem__(self, rows: slice) -> Array:
        offset, shape = rows.start * self.shape[1] * self._ring.itemsize, (rows.stop - rows.start, self.shape[1])
        return added([Masks(seed, offset=offset).words(shape, self._ring) for seed in self._seeds])


@dataclass(frozen=True)
class LocalMatrix:
    """Large products are divided among this machine's threads, and leave the links free meanwhile."""

    array: Any  # an array, or `Drawn`

    @classmethod
    def on_disk(cls, shape: tuple[int, int], ring: Ring, folder: Path | None) -> "LocalMatrix":
        # The file has no name, so it goes when the process does.
        with tempfile.TemporaryFile(dir=folder) as file:
            return cls(np.asarray(np.memmap(file, ring, "w+", shape=shape)))

    async def write(self, rows: slice, block: Array) -> None:
        self.array[rows] = block

    async def compute(self, product: Product, rows: range) -> Array:
        width = self.array.shape[1]
        pieces = [
            (self.array, slice(rows.start + place.start, rows.start + place.stop), place)
            for place in row_blocks(len(rows), width, product.operand.dtype)
        ]
        if len(rows) * width * min(product.operand.shape) < _THREADED_WORK:
            return product.of(pieces)
        loop, count = asyncio.get_running_loop(), _thread_count()
        parts = (loop.run_in_executor(_threads(), product.of, pieces[first::count]) for first in range(count))
        return added(await asyncio.gather(*parts))


def added(parts: Sequence[Array]) -> Array:
    return sum(parts[1:], parts[0])


def check_disk(folder: Path | None, size: int) -> None:
    """A mapped file that outgrows its disk would kill the process without a word."""
    place = folder or tempfile.gettempdir()
    if size > (free := shutil.disk_usage(place).free):
        needs = f"needs {size / 1e9:,.1f} GB of disk for the masked columns"
        raise ConfigError(
            f"this job {needs}, and {place} has {free / 1e9:,.1f} GB free. Make room, or use fewer columns or bins.",
            public=f"{needs}, and has less.",
        )


def _thread_count() -> int:
    """A trial shares the cores out among its parties by OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked) if asked.isdecimal() else numba.config.NUMBA_DEFAULT_NUM_THREADS, 1)  # type: ignore[attr-defined]


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_thread_count(), "products")
