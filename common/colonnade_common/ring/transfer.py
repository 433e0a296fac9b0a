"""Masked operands and shares over a link, in blocks."""

from collections.abc import AsyncIterator

import numpy as np

from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.ring.arithmetic import Ring, blocks
from colonnade_common.ring.masks import Masks
from colonnade_common.ring.operands import Fixed, Grouped, Indicators
from colonnade_common.wire.products_pb2 import MaskedBlock, ShareBlock


async def send_masked(link: Link, operand: Fixed | Indicators | Grouped, masks: Masks, *, first: int = 0) -> None:
    """Send `operand` plus the columns of `masks` from `first` on."""
    for rows in blocks(operand.rows, operand.columns):
        block = masks.block(range(first, first + operand.columns), rows)
        operand.add_to(block, rows)
        await link.send(MaskedBlock(values=pack(block)))


async def receive_masked(link: Link, *, rows: int, columns: int) -> AsyncIterator[tuple[slice, Ring]]:
    for part in blocks(rows, columns):
        message = await link.receive(MaskedBlock)
        yield part, link.array(message.values, np.uint64, (columns, part.stop - part.start))


async def send_share(link: Link, share: Ring) -> None:
    for part in blocks(share.shape[1], len(share)):
        await link.send(ShareBlock(values=pack(share[:, part])))


async def receive_share(link: Link, shape: tuple[int, int]) -> Ring:
    share = np.empty(shape, np.uint64)
    for part in blocks(shape[1], shape[0]):
        message = await link.receive(ShareBlock)
        share[:, part] = link.array(message.values, np.uint64, share[:, part].shape)
    return share
