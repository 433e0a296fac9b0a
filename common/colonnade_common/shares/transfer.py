"""Masked bytes over a link, in blocks. Both ends know every length from the program, and any other is refused."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.link.link import FRAME_BYTES, Link, gather
from colonnade_common.shares.ring import BYTE
from colonnade_common.wire.shares_pb2 import Dealt, Masked

BLOCK_BYTES = FRAME_BYTES
_UNREAD_BYTES = 1 << 24  # a link takes this much without being read


def in_blocks(planes: Sequence[Array]) -> Iterator[bytes]:
    pieces, room = list[memoryview](), BLOCK_BYTES
    for plane in planes:
        data = plane.data
        while len(data) >= room:
            yield b"".join([*pieces, data[:room]])
            data, pieces, room = data[room:], [], BLOCK_BYTES
        pieces.append(data)
        room -= len(data)
    if room < BLOCK_BYTES:
        yield b"".join(pieces)


async def send_masked(links: Iterable[Link], planes: Sequence[Array]) -> None:
    links = list(links)
    for block in in_blocks(planes):
        for link in links:
            await link.send_block(Masked, block)


async def receive_masked(link: Link, length: int) -> Array:
    blocks = []
    for start in range(0, length, BLOCK_BYTES):
        blocks.append(await link.receive_block(Masked))
        if len(blocks[-1]) != min(BLOCK_BYTES, length - start):
            raise link.violation("masked values of the wrong length")
    return np.frombuffer(b"".join(blocks), BYTE)


async def swap_masked(link: Link, planes: Sequence[Array]) -> Array:
    """Send `planes`, while the peer sends as many bytes."""
    if (length := sum(map(len, planes))) <= _UNREAD_BYTES:
        await send_masked([link], planes)
        return await receive_masked(link, length)
    _, received = await gather([send_masked([link], planes), receive_masked(link, length)])
    assert received is not None
    return received


class Outbox:
    """What the dealer has dealt and not yet sent, for all of its programs in the order in which the server takes it."""

    def __init__(self, server: Link) -> None:
        self.server, self.unsent, self.work = server, list[Array](), 0

    async def send(self) -> None:
        planes, self.unsent, self.work = self.unsent, [], 0
        for block in in_blocks(planes):
            await self.server.send_block(Dealt, block)


class Corrections:
    """The server's shares of what the dealer deals, as one stream of bytes."""

    def __init__(self, helper: Link) -> None:
        self.helper = helper
        self._blocks: deque[Array] = deque()

    async def take(self, length: int) -> Array:
        parts = []
        while length:
            if not self._blocks:
                data = await self.helper.receive_block(Dealt)
                if not 0 < len(data) <= BLOCK_BYTES:
                    raise self.helper.violation("dealt values of the wrong length")
                self._blocks.append(np.frombuffer(data, BYTE))
            block = self._blocks.popleft()
            if len(block) > length:
                self._blocks.append(block[length:])
            parts.append(block[:length])
            length -= len(parts[-1])
        # The copy also aligns the words.
        return np.concatenate(parts) if parts else np.empty(0, BYTE)

    def check_used_up(self) -> None:
        if self._blocks:
            raise self.helper.violation("more dealt values than the program takes")
