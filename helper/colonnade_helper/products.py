"""The helper's side of the masked product (see `colonnade_common.ring`). It receives shapes and deals shares."""

import asyncio
import math
from collections.abc import Mapping

import numpy as np

from colonnade_common.config.network import SERVER
from colonnade_common.link.link import Link
from colonnade_common.ring.arithmetic import MAX_COLUMNS, MAX_RESULT_CELLS, MAX_ROWS, Ring, blocks, multiply
from colonnade_common.ring.masks import Masks, MatrixMasks, vector_masks
from colonnade_common.ring.transfer import send_share
from colonnade_common.wire.products_pb2 import DealCrossProduct, DealProducts, MatrixShape
from colonnade_common.wire.session_pb2 import CloseSession

_MAX_MATRICES = 256  # of one client in one session


async def deal(server: Link, seeds: Mapping[str, bytes]) -> None:
    """Serve the server's requests until it closes the session. `seeds` has the server's and each client's."""
    dealer = _Dealer(server, seeds)
    while True:
        request = await server.receive_any(DealProducts, DealCrossProduct, CloseSession, seconds=math.inf)
        if isinstance(request, CloseSession):
            return
        share = dealer.products(request) if isinstance(request, DealProducts) else dealer.cross_product(request)
        await send_share(server, await share)


class _Dealer:
    """Counts the pads itself: two shares under one pad would show the server a product of R."""

    def __init__(self, server: Link, seeds: Mapping[str, bytes]) -> None:
        self._server, self._seeds = server, seeds
        self._matrices: dict[tuple[str, int], MatrixMasks] = {}

    async def products(self, request: DealProducts) -> Ring:
        """Return c₂ = RᵀU − c₁."""
        shape, count = request.matrix, request.vectors
        masks = self._masks(shape, count)
        vectors = vector_masks(self._seeds[SERVER], shape.client, shape.serial)
        used = masks.pads.used
        product = await self._multiply(shape, masks.matrix, vectors, range(used, used + count))
        return product - masks.pads.take(shape.columns, count)

    async def cross_product(self, request: DealCrossProduct) -> Ring:
        """Return the product of both clients' masks, less a pad of each."""
        first, second = request.first, request.second
        if first.rows != second.rows or first.client == second.client:
            raise self._server.violation("a request for a product of matrices that do not belong together")
        first_masks, second_masks = self._masks(first, second.columns), self._masks(second, first.columns)
        product = await self._multiply(first, first_masks.matrix, second_masks.matrix, range(second.columns))
        product -= first_masks.cross_pads.take(first.columns, second.columns)
        product -= second_masks.cross_pads.take(first.columns, second.columns)
        return product

    def _masks(self, shape: MatrixShape, width: int) -> MatrixMasks:
        if shape.client == SERVER or shape.client not in self._seeds:
            raise self._server.violation("a request for a client that is not in the session")
        if not (
            shape.serial < _MAX_MATRICES
            and 0 < shape.rows <= MAX_ROWS
            and 0 < shape.columns <= MAX_COLUMNS
            and 0 < width <= min(MAX_COLUMNS, MAX_RESULT_CELLS // shape.columns)
        ):
            raise self._server.violation("a request for a product beyond the helper's limits on shapes")
        key = shape.client, shape.serial
        if key not in self._matrices:
            self._matrices[key] = MatrixMasks(self._seeds[shape.client], shape.serial)
        return self._matrices[key]

    async def _multiply(self, shape: MatrixShape, left: Masks, right: Masks, right_columns: range) -> Ring:
        def part(rows: slice) -> Ring:
            return multiply(left.block(range(shape.columns), rows), right.block(right_columns, rows))

        product = np.zeros((shape.columns, len(right_columns)), np.uint64)
        # A block at a time, so that other sessions get their turn and the work ends when the server leaves.
        for rows in blocks(shape.rows, max(product.shape)):
            if self._server.failure:
                raise self._server.failure
            product += await asyncio.to_thread(part, rows)
        return product
