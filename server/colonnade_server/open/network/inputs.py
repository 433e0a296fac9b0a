"""The head's inputs from the clients: one for each client, or for each relay group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.partition import Partition
from colonnade_common.link.link import Link, gather
from colonnade_common.open.network.codec import decode
from colonnade_common.open.network.learners import BLOCK_ROWS
from colonnade_common.open.settings import Codec
from colonnade_common.wire.splitnn_pb2 import Embed, Embedding, Pretrain, Pretrained
from colonnade_server.relay import hand_over


@dataclass(frozen=True)
class Client:
    name: str
    link: Link
    rows: Partition[Mask]  # those that it supplies: all, unless it is in a relay group


@dataclass
class Input:
    name: str
    members: Sequence[Client]
    width: int
    holder: int = 0  # the member with the newest weights

    async def pass_to(self, member: int) -> Link:
        if member != self.holder:
            await hand_over(self.members[self.holder].link, [self.members[member].link])
            self.holder = member
        return self.members[member].link

    async def share(self) -> None:
        """Give every member the newest weights."""
        others = [member.link for index, member in enumerate(self.members) if index != self.holder]
        await hand_over(self.members[self.holder].link, others)

    async def pretrain(self) -> None:
        for member in range(len(self.members)):
            link = await self.pass_to(member)
            await link.send(Pretrain())
            await link.receive(Pretrained)

    async def embed(self, part: str, codec: Codec) -> Floats:
        """Return the embeddings of all "train" or "validation" rows."""
        await self.share()
        order = Embed(part=Embed.PART_TRAIN if part == "train" else Embed.PART_VALIDATION)
        await gather(member.link.send(order) for member in self.members)
        return await collect({member.link: getattr(member.rows, part) for member in self.members}, self.width, codec)


async def collect(supplied: Mapping[Link, Mask], width: int, codec: Codec) -> Floats:
    """Receive each member's embeddings of the rows that it supplies."""
    embeddings = np.zeros((len(next(iter(supplied.values()))), width), np.float32)

    async def fill(link: Link, rows: Indices) -> None:
        for start in range(0, len(rows), BLOCK_ROWS):
            block = rows[start : start + BLOCK_ROWS]
            embeddings[block] = decode(
                (await link.receive(Embedding)).values, codec, link, rows=len(block), width=width
            )

    await gather(fill(link, np.flatnonzero(mask)) for link, mask in supplied.items())
    return embeddings


def turns(groups: Sequence[Sequence[Client]], rows: int) -> tuple[list[list[int]], Indices]:
    """Return each turn's member of every group, and each training row's turn. Without a relay there is one turn."""
    if all(len(group) == 1 for group in groups):
        return [[0] * len(groups)], np.zeros(rows, np.int32)
    suppliers = np.column_stack([np.argmax([member.rows.train for member in group], axis=0) for group in groups])
    members, turn_of_row = np.unique(suppliers, axis=0, return_inverse=True)
    return members.tolist(), turn_of_row.ravel().astype(np.int32)
