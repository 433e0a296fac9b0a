"""The server's side of the masked product (see `colonnade_common.ring`). Its vectors leave only under fresh masks.

`colonnade_client.products` lists which call of a client answers each call here. For example:

    matrix = await session.products.receive(client.name, client.link, rows=len(labels), columns=client.columns)
    correlations = decode(await matrix.learn_product(Fixed(labels, 30)), 30 + 30)
    await matrix.release()

Calls for different clients may run together. Calls that involve the same client must run in turn.
"""

import asyncio
import shutil
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from colonnade_common.errors import ConfigError, DataError
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.ring.arithmetic import MAX_COLUMNS, MAX_RESULT_CELLS, MAX_ROWS, Ring, blocks, multiply
from colonnade_common.ring.masks import Masks, vector_masks
from colonnade_common.ring.operands import Fixed, Grouped
from colonnade_common.ring.transfer import receive_masked, receive_share, send_masked, send_share
from colonnade_common.wire.products_pb2 import DealCrossProduct, DealProducts, MaskedBlock, MatrixShape

MEMORY_BYTES = 1 << 28  # for all masked matrices together; those that do not fit go to disk
_SPARE_DISK_BYTES = 1 << 26  # for checkpoints and the model
_MAX_BATCH = 1024  # vectors prepared in one pass, which bounds the size of a block of their masks


class Products:
    """The masked matrices of one attempt at a job."""

    def __init__(self, helper: Link | None, seed: bytes, folder: Path) -> None:
        self._helper = _Helper(helper) if helper else None
        self._seed, self._folder = seed, folder
        self._received: Counter[str] = Counter()
        self._matrices: list[MaskedMatrix] = []

    def check_room(self, shapes: Iterable[tuple[int, int]], remedy: str = "") -> int:
        """Return the bytes of disk that matrices of these shapes (rows, columns) will take, or refuse them."""
        room, needed = self._memory_left(), 0
        for rows, columns in shapes:
            if (size := 8 * rows * columns) <= room:
                room -= size
            else:
                needed += size
        if needed and needed + _SPARE_DISK_BYTES > (free := shutil.disk_usage(self._folder).free):
            raise ConfigError(
                f"the clients' masked matrices need {(needed + _SPARE_DISK_BYTES) / 1e9:.2f} GB in {self._folder}, "
                f"which has {free / 1e9:.2f} GB free. Free some space or choose another --out{remedy}.",
                public="has too little disk space for this job.",
            )
        return needed

    async def receive(
        self, client: str, link: Link, *, rows: int, columns: int, batch: int = 1, indicators: bool = False
    ) -> "MaskedMatrix":
        """Receive the matrix that `client` offers.

        For many small products, set `batch` (32, say): the helper then deals for that many vectors at a time.
        `indicators` says that the client's operand is `Indicators`.
        """
        if self._helper is None:
            raise ConfigError("this job needs a helper. Set its address under [helper], and leave it enabled.")
        if not (0 < rows <= MAX_ROWS and 0 < columns <= MAX_COLUMNS):
            raise DataError(
                f"{client}'s matrix would have {rows:,} rows and {columns:,} columns, and a masked product takes "
                f"up to {MAX_ROWS:,} and {MAX_COLUMNS:,}. Shrink it with `prepare` under [clients.{client}]."
            )
        shape = MatrixShape(client=client, serial=self._received[client], rows=rows, columns=columns)
        self._received[client] += 1
        store = _Store(rows, columns, self._folder if self.check_room([(rows, columns)]) else None)
        masks = vector_masks(self._seed, client, shape.serial)
        matrix = MaskedMatrix(link, self._helper, shape, store, masks, batch=batch, indicators=indicators)
        self._matrices.append(matrix)
        async for _, block in receive_masked(link, rows=rows, columns=columns):
            store.append(block)
        return matrix

    def close(self) -> None:
        """Stop all work, and drop every matrix from memory and disk."""
        for matrix in self._matrices:
            matrix.close()

    def _memory_left(self) -> int:
        return MEMORY_BYTES - sum(matrix.store.memory_bytes for matrix in self._matrices)


class MaskedMatrix:
    """A client's M + R. The server's share of a product does not depend on v, so it can be prepared ahead."""

    def __init__(
        self,
        link: Link,
        helper: "_Helper",
        shape: MatrixShape,
        store: "_Store",
        masks: Masks,
        *,
        batch: int,
        indicators: bool,
    ) -> None:
        self.link, self.shape, self.store = link, shape, store
        self._helper, self._masks, self._batch, self._indicators = helper, masks, batch, indicators
        self._used = self._ordered = 0  # vectors, which number the columns of U
        self._ready = np.empty((shape.columns, 0), np.uint64)
        self._coming: deque[asyncio.Task[Ring]] = deque()

    def prepare(self, vectors: int) -> None:
        """Start on the server's shares for the next `vectors` vectors in the background, unless that is in hand."""
        while (missing := self._used + vectors - self._ordered) > 0:
            count = min(max(missing, self._batch), _MAX_BATCH, MAX_RESULT_CELLS // self.shape.columns)
            self._coming.append(asyncio.create_task(self._make_shares(range(self._ordered, self._ordered + count))))
            self._ordered += count

    async def share(self, vectors: Fixed | Grouped) -> Ring:
        """Send v + U, and return the server's share of Mᵀv: c₂ − (M + R)ᵀU."""
        if vectors.rows != self.shape.rows or (isinstance(vectors, Grouped) and not self._indicators):
            raise ValueError("These vectors do not fit the matrix.")
        width = vectors.columns
        self.prepare(width)
        first, self._used = self._used, self._used + width
        await send_masked(self.link, vectors, self._masks, first=first)
        while self._ready.shape[1] < width:
            self._ready = np.hstack([self._ready, await self._coming.popleft()])
        share, self._ready = self._ready[:, :width], self._ready[:, width:]
        return share

    async def learn_product(self, vectors: Fixed | Grouped) -> Ring:
        """Return Mᵀv (columns × vectors), for `decode`. The client learns nothing."""
        share = await self.share(vectors)
        return share + await receive_share(self.link, (self.shape.columns, vectors.columns))

    async def reveal_product(self, vectors: Fixed) -> None:
        """Let the client learn Mᵀv."""
        await send_share(self.link, await self.share(vectors))

    async def learn_cross_product(self, second: "MaskedMatrix") -> Ring:
        """Return this matrix, transposed, times another client's. Each client gets the other's, still masked."""
        shape = self.shape.columns, second.shape.columns

        async def client_share(link: Link, other: _Store) -> Ring:
            for _, block in other:
                await link.send(MaskedBlock(values=pack(block)))
            return await receive_share(link, shape)

        dealt = self._helper.ask(DealCrossProduct(first=self.shape, second=second.shape), shape)
        shares = await gather([dealt, client_share(self.link, second.store), client_share(second.link, self.store)])
        return shares[0] + shares[1] + shares[2]

    async def release(self) -> None:
        """Drop the matrix after its last product, once the helper has answered all that it was asked."""
        await gather(self._coming)
        self.close()

    def close(self) -> None:
        while self._coming:
            task = self._coming.pop()
            if not task.cancel() and not task.cancelled():
                task.exception()  # the attempt has already failed for its own reason
        self.store.close()

    async def _make_shares(self, vectors: range) -> Ring:
        request = DealProducts(matrix=self.shape, vectors=len(vectors))
        dealt = self._helper.ask(request, (self.shape.columns, len(vectors)))
        shares = await gather([dealt, asyncio.to_thread(self._times_masks, vectors)])
        return shares[0] - shares[1]

    def _times_masks(self, vectors: range) -> Ring:
        product = np.zeros((self.shape.columns, len(vectors)), np.uint64)
        for rows, block in self.store:
            # A narrow matrix has long blocks, too long for the masks of many vectors.
            for part in blocks(block.shape[1], len(vectors)):
                masks = self._masks.block(vectors, slice(rows.start + part.start, rows.start + part.stop))
                product += multiply(block[:, part], masks)
        return product


class _Helper:
    """The link to the helper, which answers requests in the order in which they were made."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._sending, self._receiving = asyncio.Lock(), asyncio.Lock()

    async def ask(self, request: DealProducts | DealCrossProduct, shape: tuple[int, int]) -> Ring:
        # Locks are fair, so each caller reads its own answer.
        async with self._sending:
            await self._link.send(request)
        async with self._receiving:
            return await receive_share(self._link, shape)


class _Store:
    """The blocks of a masked matrix, in memory, or in `folder` in a file that vanishes with the process."""

    def __init__(self, rows: int, columns: int, folder: Path | None) -> None:
        self._rows, self._columns = rows, columns
        self._blocks: list[Ring] = []
        # Read, not mapped: mapped pages would count as the server's memory.
        self._file = tempfile.TemporaryFile(dir=folder) if folder else None  # noqa: SIM115
        self._seeking = threading.Lock()
        self.memory_bytes = 0 if folder else 8 * rows * columns

    def append(self, block: Ring) -> None:
        if self._file:
            self._file.write(block.data)
        else:
            self._blocks.append(block)

    def __iter__(self) -> Iterator[tuple[slice, Ring]]:
        """Yield each block. After `close` this raises, which ends a thread that is still at work."""
        for index, rows in enumerate(blocks(self._rows, self._columns)):
            if not self._file:
                yield rows, self._blocks[index]
                continue
            block = np.empty((self._columns, rows.stop - rows.start), np.uint64)
            with self._seeking:
                self._file.seek(8 * self._columns * rows.start)
                self._file.readinto(block.data)
            yield rows, block

    def close(self) -> None:
        self._blocks, self.memory_bytes = [], 0
        if self._file:
            with self._seeking:
                self._file.close()
