"""What a client's stages of training and scoring work with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol, cast

from colonnade_client.attempt import Attempt
from colonnade_client.checkpoints import Checkpoints
from colonnade_client.relay import Relay
from colonnade_client.stages.absence import Absence
from colonnade_client.stages.division import Division
from colonnade_common.arrays import Array, Floats
from colonnade_common.data.contrast import RowMarks
from colonnade_common.data.features import Features
from colonnade_common.data.signals import Rows, SignalProfile
from colonnade_common.jobs.request import Request
from colonnade_common.open.registry import method_module
from colonnade_common.storage.state import State


@dataclass(frozen=True)
class Training:
    attempt: Attempt
    request: Request
    seed: int
    division: Division
    features: Features
    signal_profile: SignalProfile | None
    relay: Relay | None
    checkpoints: Checkpoints
    zeros: Callable[[Features], Floats | None]  # as `Absence.zeros`
    marks: RowMarks | None = None  # of its training rows, and then of an optional client's row for those whom it lacks

    @property
    def absence(self) -> Absence | None:
        return Absence.of(self.request, self.zeros(self.features))

    @property
    def rehearsal(self) -> bool:
        """Whether this fit is only judged, and then forgotten."""
        return self.checkpoints.store is None


@dataclass(frozen=True)
class Trained:
    state: State  # the keys "inputs" and "model" of this client's part
    summary: dict[str, Any] = field(default_factory=dict)  # further entries of its summary.json
    held_out: Array | None = None  # its shares of the test rows' margins


class Method(Protocol):
    """A way to train and to score: `stages.sealed`, or a module of `open`."""

    async def train(self, training: Training) -> Trained:
        """Take part in the phases "train" and "evaluate"."""

    async def score(
        self, attempt: Attempt, request: Request, state: State, division: Division, features: Rows
    ) -> None: ...


def method_for(request: Request) -> Method:
    name = method_module(request.protocol, sealed="stages.sealed")
    return cast(Method, import_module(f"colonnade_client.{name}"))
