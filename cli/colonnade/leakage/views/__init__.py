"""What each side received. `sealed` serves every sealed job, and each open protocol has a module with `views` too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from google.protobuf.message import Message

from colonnade.leakage.attacks.bins import BinLeak
from colonnade.leakage.attacks.labels import GradientLeak
from colonnade_common.arrays import Floats


class Received(Protocol):
    def __call__(self, *, receiver: str, sender: str) -> Iterator[Message]: ...


@dataclass(frozen=True)
class View:
    """One client and the server. Arrays are the client's training rows × anything."""

    encoded: Floats  # what the client's trained part makes of its rows
    received: Sequence[Floats]  # what the server has about them, in one or more forms
    gradients: GradientLeak = field(default_factory=GradientLeak)
    bins: BinLeak | None = None
    unaided: bool = False  # whether the client could have computed `encoded` without taking part
    masked: dict[str, float] | None = None  # the transcripts' masked bytes, and how many were not uniform
