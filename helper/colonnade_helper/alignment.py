"""The helper's side of alignment. It matches tags under a key that it never sees, and learns only how many match."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from colonnade_common.alignment.matching import assign, locate, marks
from colonnade_common.arrays import Array
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.wire.alignment_pb2 import Matches, Tags


async def align(server: Link, clients: Mapping[str, Link], groups: Sequence[Sequence[str]]) -> None:
    wanted, *held = await gather(_tags(link) for link in (server, *clients.values()))
    positions = {name: locate(wanted, tags) for name, tags in zip(clients, held, strict=True)}
    usable, supplied = assign(positions, groups)
    await gather(
        link.send(Matches(shared=pack(marks(positions[name][supplied[name]], len(tags)))))
        for (name, link), tags in zip(clients.items(), held, strict=True)
    )
    await server.send(Matches(shared=pack(usable), supplied=[pack(supplied[name]) for name in clients]))


async def _tags(link: Link) -> Array:
    return link.array((await link.receive(Tags, seconds=math.inf)).tags, np.uint64, (None, 2))
