"""Each client's limits on what the server may try. The helper applies them before the server sees any match."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from colonnade_common.alignment.notes import Notes
from colonnade_common.arrays import Indices, Mask
from colonnade_common.errors import PolicyError
from colonnade_common.link.link import Link, gather
from colonnade_common.wire.session_pb2 import Limits


@dataclass(frozen=True)
class ListLimits:
    by_client: Mapping[str, Limits]

    @classmethod
    async def receive(cls, clients: Mapping[str, Link]) -> Self:
        found = await gather(link.receive(Limits, seconds=math.inf) for link in clients.values())
        return cls(dict(zip(clients, found, strict=True)))

    @property
    def limiting(self) -> list[str]:
        return [name for name, limits in self.by_client.items() if limits.HasField("most_ids")]

    def check(self, listed: int, supplied: Mapping[str, Mask]) -> None:
        """A refusal says neither how many matched nor at which client, or lists could be made to tell one ID."""
        if longer := [name for name in self.limiting if listed > self.by_client[name].most_ids]:
            raise PolicyError(f"refused the server's list, which is longer than {longer[0]} has approved.")
        least = {name: max(own.min_rows, own.min_match * listed) for name, own in self.by_client.items()}
        if any(supplied[name].sum() < least[name] for name in self.limiting):
            raise PolicyError(
                "shows no match, since too few of the server's IDs match for a client's min_rows or min_match. "
                "If more should, check that `id`, or `link`, means the same at every party: `colonnade check` shows it."
            )

    def check_training(self, client: str, uses: Indices) -> None:
        """`uses` says how many training rows take each of `client`'s. They are worth (Σn)² / Σn² people."""
        if int(uses.sum()) ** 2 < (least := self.by_client[client].min_rows) * max(int(uses @ uses), 1):
            raise PolicyError(
                f"refuses to use too few of {client}'s people: its policy's min_rows is {least:,}. Only the training "
                "rows that it holds count, and they count for less where a few IDs have most of them."
            )


def check_permits(listed: int, permits: Mapping[str, bytes], expected: Mapping[str, Notes], server: Link) -> None:
    """Online, a client that has a limit counts each batch's IDs first, and then permits them."""
    for name, notes in expected.items():
        permitted = notes.unseal(permits.get(name, b""))
        if permitted is None or listed > permitted.sum():
            raise server.violation(f"IDs that {name} has not permitted")
