"""A client's side of the masked product (see `colonnade_common.ring`). Its matrix leaves only under a fresh mask.

Each call has a twin in `colonnade_server.products`, which must run at the same point of the conversation.
Nothing here announces a product or its width: the protocol that uses it does, and checks what the server asks.

    client                                             server
    matrix = await products.offer(Fixed(m, bits))      matrix = await products.receive(name, link, rows=, columns=)
    await matrix.reveal_product(width)                 await matrix.learn_product(Fixed(v, bits))
    await matrix.learn_product(width)                  await matrix.reveal_product(Fixed(v, bits))
    await matrix.reveal_cross_product(width, first=)   await first.learn_cross_product(second)
"""

import numpy as np

from colonnade_common.link.link import Link
from colonnade_common.ring.arithmetic import MAX_COLUMNS, Ring, multiply
from colonnade_common.ring.masks import MatrixMasks
from colonnade_common.ring.operands import Fixed, Indicators
from colonnade_common.ring.transfer import receive_masked, receive_share, send_masked, send_share

_MAX_SHARE_CELLS = 1 << 27  # 1 GiB


class Products:
    """This client's matrices in one attempt at a job. It numbers them itself, so no message can bring a mask back."""

    def __init__(self, link: Link, seed: bytes) -> None:
        self._link, self._seed = link, seed
        self._offered = 0

    async def offer(self, matrix: Fixed | Indicators) -> "OwnMatrix":
        """Send M + R. To multiply only some columns later, offer those as a new matrix."""
        masks = MatrixMasks(self._seed, self._offered)
        self._offered += 1
        await send_masked(self._link, matrix, masks.matrix)
        return OwnMatrix(self._link, matrix, masks)


class OwnMatrix:
    """A matrix M that the server holds under a mask."""

    def __init__(self, link: Link, matrix: Fixed | Indicators, masks: MatrixMasks) -> None:
        self._link, self._matrix, self._masks = link, matrix, masks

    async def share(self, width: int) -> Ring:
        """Receive `width` masked vectors, and return this client's share of Mᵀv: Mᵀ(v + U) + c₁."""
        self._check(width)
        return await self._times_masked(width) + self._masks.pads.take(self._matrix.columns, width)

    async def reveal_product(self, width: int) -> None:
        """Let the server learn Mᵀv."""
        await send_share(self._link, await self.share(width))

    async def learn_product(self, width: int) -> Ring:
        """Return Mᵀv (columns × width), for `decode`. The server learns nothing."""
        share = await self.share(width)
        return share + await receive_share(self._link, (self._matrix.columns, width))

    async def reveal_cross_product(self, width: int, *, first: bool) -> None:
        """Let the server learn AᵀB, where M is A if `first` and otherwise B. The other matrix has `width` columns.

        The first client's share is Aᵀ(B + R_b), the second's −(A + R_a)ᵀR_b and the helper's R_aᵀR_b, each padded.
        """
        self._check(width)
        columns = self._matrix.columns
        if first:
            share = await self._times_masked(width)
        else:
            share = np.zeros((width, columns), np.uint64)
            async for rows, block in receive_masked(self._link, rows=self._matrix.rows, columns=width):
                share -= multiply(block, self._masks.matrix.block(range(columns), rows))
        await send_share(self._link, share + self._masks.cross_pads.take(*share.shape))

    async def _times_masked(self, width: int) -> Ring:
        product = np.zeros((self._matrix.columns, width), np.uint64)
        async for rows, block in receive_masked(self._link, rows=self._matrix.rows, columns=width):
            product += self._matrix.times(block, rows)
        return product

    def _check(self, width: int) -> None:
        if not 0 < width <= MAX_COLUMNS or width * self._matrix.columns > _MAX_SHARE_CELLS:
            raise self._link.violation(f"a request for a product with {width} vectors")
