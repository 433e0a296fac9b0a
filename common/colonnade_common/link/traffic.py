"""Bytes and messages, by link, direction and phase."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from colonnade_common.link.sockets import KernelCounter


@dataclass
class Flow:
    """One direction of one link in one phase. `socket_bytes` is None where the kernel does not tell."""

    sender: str
    receiver: str
    phase: str
    payload_bytes: int = 0
    socket_bytes: int | None = None
    messages: int = 0

    def count(self, size: int) -> None:
        self.payload_bytes += size
        self.messages += 1


class Meter:
    """Counts both directions of one link."""

    def __init__(self, counter: KernelCounter | None, *, from_now: bool = False) -> None:
        """`from_now` leaves out what the socket has carried so far."""
        self.counter = counter
        self.rounds = 0  # how often a message was taken after one was sent: the waits that a slow line lengthens
        self._has_sent = False
        self._booked = (counter.totals() if counter and from_now else None) or (0, 0)
        self._past: list[tuple[Flow, Flow]] = []
        self.outgoing, self.incoming = Flow("", "", "join"), Flow("", "", "join")

    def sent(self, size: int) -> None:
        self.outgoing.count(size)
        self._has_sent = True

    def received(self, size: int) -> None:
        self.incoming.count(size)
        self.rounds += self._has_sent
        self._has_sent = False

    def enter(self, phase: str) -> None:
        self._book_socket_bytes()
        self._past.append((self.outgoing, self.incoming))
        self.outgoing, self.incoming = Flow("", "", phase), Flow("", "", phase)

    def flows(self, local: str, peer: str) -> list[Flow]:
        self._book_socket_bytes()
        phases = [*self._past, (self.outgoing, self.incoming)]
        for outgoing, incoming in phases:
            outgoing.sender = incoming.receiver = local
            outgoing.receiver = incoming.sender = peer
        return [flow for pair in phases for flow in pair]

    def close(self) -> None:
        self._book_socket_bytes()
        if self.counter:
            self.counter.close()
            self.counter = None

    def _book_socket_bytes(self) -> None:
        if self.counter and (totals := self.counter.totals()):
            for flow, total, booked in zip((self.outgoing, self.incoming), totals, self._booked, strict=True):
                flow.socket_bytes = (flow.socket_bytes or 0) + total - booked
            self._booked = totals


def summarise(flows: Iterable[Flow], *, rounds: int) -> dict[str, Any]:
    """Return the `wire` entry of a summary. A link that was dialled again is listed once."""
    groups: dict[tuple[str, str, str], list[Flow]] = {}
    for flow in flows:
        if flow.messages or flow.socket_bytes:
            groups.setdefault((flow.sender, flow.receiver, flow.phase), []).append(flow)
    links = [
        {"from": sender, "to": receiver, "phase": phase, **_total(group), "messages": sum(f.messages for f in group)}
        for (sender, receiver, phase), group in groups.items()
    ]
    return {**_total([flow for group in groups.values() for flow in group]), "rounds": rounds, "links": links}


def _total(flows: list[Flow]) -> dict[str, int | None]:
    measured = [flow.socket_bytes for flow in flows if flow.socket_bytes is not None]
    return {
        "payload_bytes": sum(flow.payload_bytes for flow in flows),
        "socket_bytes": sum(measured) if len(measured) == len(flows) else None,
    }
