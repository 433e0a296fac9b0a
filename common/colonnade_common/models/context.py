"""What a program on shares is given."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.config.analysis import Analysis
from colonnade_common.data.contrast import Contrast
from colonnade_common.data.partition import Partition
from colonnade_common.models.legend import Legend
from colonnade_common.models.marking import Marking
from colonnade_common.models.plan import FitPlan, ModelPlan, Plan
from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.join import JobRows
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.values import Bits, Shared
from colonnade_common.storage.state import State
from colonnade_common.tasks.task import HALF, Coding, Threshold

Shares = Mapping[str, Any]  # `Shared` or `Bits`, by name
Curve = list[dict[str, float]]

Plan_co = TypeVar("Plan_co", bound=Plan, covariant=True)
Own_co = TypeVar("Own_co", covariant=True)
Labels_co = TypeVar("Labels_co", covariant=True)


class InputMap(Protocol):
    """From a party's prepared columns to what it puts into the model. It is fitted there, without labels."""

    @property
    def width(self) -> int: ...
    def apply(self, features: Floats, ids: Iterable[str]) -> Array: ...
    def state(self) -> State: ...


@runtime_checkable
class Ranking(Protocol):
    """A map of inputs that may bring some columns as ranks."""

    @property
    def ranks(self) -> tuple[int, int]:
        """As `JoinedTable.ranked` and `slots`."""


@runtime_checkable
class Constrained(Protocol):
    """A map of inputs whose owner may have set `monotone`, at a cost to every party."""

    @property
    def is_constrained(self) -> bool: ...


def is_constrained(inputs: object) -> bool:
    return isinstance(inputs, Constrained) and inputs.is_constrained


@runtime_checkable
class Typical(Protocol):
    """A map of inputs for which a blank row is no average one."""

    def typical(self) -> Array: ...


@runtime_checkable
class Separable(Protocol):
    """A map of inputs that can leave some of the table's columns out, which is not the same as blanking them."""

    def without(self, inputs: Array, columns: Collection[str]) -> Array: ...


@dataclass(frozen=True)
class Mapped:
    input_map: Any


@dataclass(frozen=True)
class Holding(Mapped):
    """One data party's own inputs, with a row for each row of the job. A joined table stands whole in each part."""

    inputs: Partition[Array]
    names: Sequence[str] = ()
    contrasts: Sequence[Contrast] = ()
    marking: Marking | None = None


@dataclass(frozen=True)
class Labels:
    """The server's labels."""

    taught: Partition[Floats]  # coded, after any randomised response
    true: Partition[Floats]  # as they were read
    coding: Coding = field(default_factory=Coding)
    weights: Partition[Floats] | None = None  # in the loss, with a mean of 1
    seed: int = 0  # the server's own
    threshold: Threshold = HALF  # unless a rule chooses another
    shift: Floats | float = 0  # takes back what class weights add to each margin, so that scores stay calibrated
    partial: Mask | bool = False  # the test rows that an optional client lacks
    legends: Mapping[str, Legend] = field(default_factory=dict)  # of the clients that publish
    people: Indices | None = None  # of the training rows: those of one ID have one number, and follow each other
    groups: Indices | None = None  # likewise for `job.group`, in any order
    analysis: Analysis = field(default_factory=Analysis)
    times: Sequence[float] = ()  # at which the baseline survival is wanted
    strata: Sequence[str] = ()  # their names

    @property
    def training_weights(self) -> Floats | None:
        return self.weights.train if self.weights else None

    @property
    def offset(self) -> Floats | float:
        """A prediction's margin is the program's × the coding's unit, plus this."""
        return self.coding.centre + self.shift


class Progress:
    """Where a fit stands. Only data parties keep checkpoints."""

    def __init__(self) -> None:
        self.losses: dict[str, Shared] = {}  # see `curve`
        self.offset = 0.0
        self.is_validation_clamped = False  # at the server: a label was beyond the model's range

    async def step_done(self, step: int, total: int, shares: Callable[[], Shares]) -> None:
        """Call this after each step, with what the fit would need in order to go on from there."""


@dataclass(frozen=True)
class Context(Generic[Plan_co, Own_co, Labels_co]):
    """One party's view of a program. `own` has its inputs: none at the dealer, and everyone's in the plain role."""

    engine: Engine
    plan: Plan_co
    own: Mapping[str, Own_co] = field(default_factory=dict)
    labels: Labels_co | None = None  # what else the server puts in
    shares: Shares = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)
    places: Mapping[str, Indices] = field(default_factory=dict)  # of the job's rows in each joined table

    def rows(self, count: int, *, start: int = 0) -> JobRows:
        """Return this many of the job's rows: the training rows come first, then validation rows and test rows."""
        tables = {party: table.rows for party, table in self.plan.joined.items()}
        places = {party: own[start : start + count] for party, own in self.places.items()}
        return JobRows.of(self.engine, count, tables, places)

    @property
    def layout(self) -> Layout:
        return Layout(self.plan.groups, self.plan.widths)

    @property
    def server_labels(self) -> Labels_co:
        """For the inputs of the server, which nobody else evaluates."""
        assert self.labels is not None
        return self.labels


Scoring = Context[ModelPlan, Mapped, object]


class Fitting(Context[FitPlan, Holding, Labels]):
    def legend(self, party: str, reader: str) -> Legend | None:
        """Return how `reader` reads the figures about `party`'s columns, if it is here."""
        if not self.engine.holds(reader):
            return None
        return self.plan.spec.load().legend(self.own[party]) if reader == party else self.server_labels.legends[party]

    def fitted_rows(self, party: str, rows: slice) -> Array:
        """Return these of `party`'s training rows followed by its validation rows, or these of its joined table."""
        train, validation, _ = self.own[party].inputs
        later = slice(max(rows.start - len(train), 0), max(rows.stop - len(train), 0))
        return np.concatenate([train[rows], validation[later]])


@dataclass(frozen=True)
class Fitted:
    shares: dict[str, Shared | Bits]  # the model
    summaries: dict[str, dict[str, Any]]  # for each party here, its entry in summary.json
    published: dict[str, dict[str, Any]] = field(default_factory=dict)  # at the server, by client
    curve: Curve = field(default_factory=list)  # at the server
    notes: dict[str, list[str]] = field(default_factory=dict)  # for each party here
    refusal: str = ""  # at the server: why there is no model
