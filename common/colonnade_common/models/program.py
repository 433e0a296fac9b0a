"""What a model's folder provides, and what its programs are given."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.contrast import Contrast
from colonnade_common.data.partition import Partition
from colonnade_common.models.plan import Forecast, Plan
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.columns import Layout
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.values import Bits, Shared
from colonnade_common.storage.state import State

Shares = Mapping[str, Any]  # `Shared` or `Bits`, by name
Curve = list[dict[str, float]]


class InputMap(Protocol):
    """From a party's prepared columns to what it puts into the model. It is fitted there, without labels."""

    @property
    def width(self) -> int: ...
    def apply(self, features: Floats, ids: Iterable[str]) -> Array: ...
    def state(self) -> State: ...


@dataclass(frozen=True)
class Variants:
    """What one party puts into the search for reasons."""

    inputs: Callable[[slice], list[Array]]  # of some scored rows: as they are, then with each column blank in turn
    texts: Sequence[int]  # for each column, the number of its text; 0 stands for the party's name
    held: Mask  # the scored rows that this party supplies


@dataclass(frozen=True)
class Holding:
    """One data party's own inputs, with a row for each row of the job."""

    inputs: Partition[Array]
    input_map: Any = None
    names: Sequence[str] = ()
    variants: Variants | None = None
    contrasts: Sequence[Contrast] = ()

    @classmethod
    def to_score(cls, inputs: Array, input_map: object) -> "Holding":
        return cls(Partition(inputs[:0], inputs[:0], inputs), input_map)

    @classmethod
    def without_rows(cls, input_map: object, variants: Variants | None = None) -> "Holding":
        return cls(Partition(*[np.empty((0, 0))] * 3), input_map, variants=variants)


@dataclass(frozen=True)
class Labels:
    """The server's labels, rows × outputs. A quantity is given as (label − `centre`) / `unit`."""

    taught: Partition[Floats]  # after any randomised response
    true: Partition[Floats]
    centre: float = 0
    unit: float = 1  # a power of two
    weights: Partition[Floats] | None = None  # in the loss, with a mean of 1
    seed: int = 0  # the server's own
    # In a binary task, the margin above which a row counts as positive, given the validation rows' counts, if any yet.
    boundary: Callable[[Any], float] = lambda _: 0
    shift: Floats | float = 0  # takes back what class weights add to each margin, so that scores stay calibrated

    @property
    def training_weights(self) -> Floats | None:
        return self.weights.train if self.weights else None

    @property
    def offset(self) -> Floats | float:
        """A prediction's margin is the program's × `unit`, plus this."""
        return self.centre + self.shift


class Progress:
    """Where a fit stands. Only the server has the curve, and only data parties keep checkpoints."""

    def __init__(self, curve: Curve | None = None) -> None:
        self.curve: Curve = curve or []

    async def step_done(self, step: int, total: int, shares: Callable[[], Shares]) -> None:
        """Call this after each step, with what the fit would need in order to go on from there."""


@dataclass(frozen=True)
class Context:
    """One party's view of a program. `own` has its holding: none at the dealer, and all in the plain role."""

    engine: Engine
    plan: Plan
    own: Mapping[str, Holding] = field(default_factory=dict)
    labels: Labels | None = None
    shares: Shares = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)

    @property
    def layout(self) -> Layout:
        return Layout(self.plan.groups, self.plan.widths)

    @property
    def server_labels(self) -> Labels:
        """For the inputs of the server, which nobody else evaluates."""
        assert self.labels is not None
        return self.labels

    def fitted_rows(self, party: str, rows: slice) -> Array:
        """Return these of `party`'s training rows followed by its validation rows."""
        train, validation, _ = self.own[party].inputs
        later = slice(max(rows.start - len(train), 0), max(rows.stop - len(train), 0))
        return np.concatenate([train[rows], validation[later]])

    def best_step(self) -> int:
        """At the server: the step with the lowest validation loss under `patience`, and otherwise the last."""
        curve = self.progress.curve
        return int(min(curve, key=lambda entry: entry["validation_loss"])["step"]) if self.plan.patience else len(curve)

    async def has_stalled(self, step: int) -> bool:
        if (patience := self.plan.patience) is None or step < patience:
            return False
        stalled = self.engine.input_bits(SERVER, lambda: step - self.best_step() >= patience, (1,))
        return bool((await self.engine.publish(stalled, what=STOP))[0])


@dataclass(frozen=True)
class Fit:
    shares: dict[str, Shared | Bits]  # the model
    summaries: dict[str, dict[str, Any]]  # for each party here, its entry in summary.json


class Model(Protocol):
    """The module `model` of a model's folder."""

    REMEDY: str  # for a job that is too large

    def complete(self, settings: Any, plan: Plan) -> Any:
        """At the server: return `settings` with the defaults that depend on the table's shape."""

    def label_unit(self, centred: Floats) -> float:
        """Return about what a quantity should be divided by."""

    def fit_inputs(self, settings: Any, train: Floats, *, at_server: bool, privacy: ColumnPrivacy) -> InputMap: ...

    def load_inputs(self, state: State) -> InputMap: ...

    def forecast(self, plan: Plan) -> Forecast: ...

    async def fit(self, context: Context) -> Fit: ...

    def client_summary(self, inputs: Any, own: dict[str, Any]) -> dict[str, Any]:
        """Return the entries of a client's summary.json, from its map of inputs and its part of `Fit.summaries`."""

    def scoring_rows(self, plan: Plan) -> int:
        """Return how many rows `margins` takes at a time."""

    async def margins(
        self, context: Context, inputs: Callable[[str], Array], rows: int, without: Sequence[Sequence[str]]
    ) -> list[Shared]:
        """Return rows × outputs, and then the same with each group's inputs replaced by their average."""

    def upgrade(self, state: State, *, at_server: bool, site_key: Callable[[], bytes]) -> State:
        """Return a part of format 1 as one of format 2."""
