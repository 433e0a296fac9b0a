"""The server's part in a relay group: it carries keys and sealed parcels, and can open none."""

from collections.abc import Iterable, Mapping

from colonnade_common.link.link import Link, gather
from colonnade_common.wire.relay_pb2 import HandOver, Parcel, RelayKey, RelayKeys


async def introduce(members: Mapping[str, Link]) -> None:
    keys = await gather(link.receive(RelayKey) for link in members.values())
    await gather(link.send(RelayKeys(keys=keys)) for link in members.values())


async def hand_over(sender: Link, recipients: Iterable[Link]) -> None:
    for recipient in recipients:
        await sender.send(HandOver(recipient=recipient.peer))
        await recipient.send(await sender.receive(Parcel))
