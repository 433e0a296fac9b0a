"""What every party knows of a program before it runs: shapes and settings. It is all that the helper is told.

It comes from the server, so every size has a bound, and each party checks the forecast that follows from it.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from colonnade_common.config.analysis import MAX_CLAUSES, MAX_FACTORS, MAX_TERMS
from colonnade_common.config.base import Settings
from colonnade_common.config.encoders import Layers
from colonnade_common.config.links import MAX_CLIENTS, SERVER, is_party_name
from colonnade_common.errors import ConfigError
from colonnade_common.models import SPECS, ModelName
from colonnade_common.models.marking import MarkCounts
from colonnade_common.models.spec import Spec
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.tasks import task_named
from colonnade_common.tasks.task import Task

MOST_AT_ONCE = 12  # fits that share their rounds
MAX_WEIGHT, MAX_BASELINE_POINTS = 256, 100
# The deviations at which a network's inputs are clipped.
INPUT_REACH, FIRST_REACH = 30, 6  # the second is that of a model which does not say
MAX_ROWS, MAX_WIDTH, MAX_OUTPUTS = 1 << 26, 1 << 20, 1024
# No job beyond these could finish. A site's policy has its own, lower limits.
MAX_MEMORY_BYTES, MAX_TRAFFIC_BYTES = 16e9, 5e12


def _read_task(state: object) -> Task:
    if isinstance(state, Task):
        return state
    if isinstance(state, dict):
        return task_named(state["name"], SimpleNamespace(**state))
    return task_named(str(state))


Rows = Annotated[int, Field(ge=0, le=MAX_ROWS)]
SomeRows = Annotated[int, Field(ge=1, le=MAX_ROWS)]
Outputs = Annotated[int, Field(ge=1, le=MAX_OUTPUTS)]
_Width = Annotated[int, Field(ge=0, le=MAX_WIDTH)]
_Words = Annotated[str, Field(pattern=r"^[A-Za-z0-9_ -]{0,80}$")]
_Points = Annotated[int, Field(ge=0, le=MAX_BASELINE_POINTS)]
PlannedTask = Annotated[Task, PlainValidator(_read_task), PlainSerializer(Task.state)]


class Outline(Settings):
    """All that is public about a stored array of shares."""

    shape: list[Annotated[int, Field(ge=0, le=MAX_ROWS)]] = Field(max_length=4)
    ring: Literal[1, 32, 64]
    bits: int = Field(0, ge=-1000, le=1000)
    bound: float = Field(1, ge=0)


class JoinedTable(Settings):
    """All that is public about a client's table, of which the client does not know the job's rows."""

    rows: SomeRows  # padded
    periods: SomeRows = 1  # with events, each person has a row for each of these in turn
    optional: bool = False  # its last row stands for everyone whom it lacks
    # The last columns that it brings as ranks, and how many inputs each of those stands for.
    ranked: _Width = 0
    slots: Literal[0, 4, 8, 16, 32, 64, 128, 256] = 0

    @property
    def people(self) -> int:
        return -(-self.rows // self.periods)

    @property
    def absent_rows(self) -> int:
        """Its owner fits its inputs as if it had this many of the last row."""
        return -(-self.rows // 4) * self.optional


class Plan(Settings):
    """Who takes part, and how wide each one's inputs are."""

    # The server, then each client or relay group.
    groups: list[list[str]] = Field(min_length=1, max_length=MAX_CLIENTS + 1)
    columns: dict[str, _Width]  # after each party's own steps
    widths: dict[str, _Width]  # of the matrices that the program takes
    marks: dict[str, MarkCounts] = Field({})  # of every party, if the program takes any
    people: Rows = 0  # in the cohort. Limits on bits are in step with them.
    # The optional figures that it does not open, each with the party whose limit has no room for it, if that is why.
    left_out: dict[_Words, _Words] = Field({}, max_length=3 * MAX_CLIENTS)

    @model_validator(mode="after")
    def _parties_fit_together(self) -> Self:
        parties = self.parties
        if not (
            self.groups[0] == [SERVER]
            and len(set(parties)) == len(parties) <= MAX_CLIENTS + 1
            and all(map(is_party_name, parties))
            and set(parties) == set(self.widths) == set(self.columns)
            and list(self.marks) in ([], parties)
            and all(len({self.widths[party] for party in group}) == 1 for group in self.groups)
        ):
            raise ValueError("its parties do not fit together")
        return self

    @classmethod
    def following(cls, earlier: Mapping[str, Any], **changes: object) -> Self:
        """Return a plan that takes over what it needs of an `earlier` one, such as a saved model's."""
        kept = {key: value for key, value in earlier.items() if key in cls.model_fields and key != "program"}
        return cls.model_validate(kept | changes)

    def keeps(self, opening: Opening) -> bool:
        return opening.what not in self.left_out

    @property
    def parties(self) -> list[str]:
        return [party for group in self.groups for party in group]

    @property
    def joined(self) -> Mapping[str, JoinedTable]:
        return {}

    @property
    def joined_rows(self) -> int:
        """How many of the job's rows need their places in those tables."""
        return 0

    @property
    def stored(self) -> Mapping[str, Outline]:
        """The shares that the parties bring from their disks."""
        return {}

    @property
    def stored_bytes(self) -> int:
        return sum(math.prod(outline.shape) * max(outline.ring // 8, 1) for outline in self.stored.values())


class JoiningPlan(Plan):
    """Of a program on the cohort."""

    tables: dict[str, JoinedTable] = Field({})  # of the clients; none if each has just the job's rows, in order
    repeats: SomeRows = 1  # no more of the server's rows have one ID

    @model_validator(mode="after")
    def _joins_all_clients_or_none(self) -> Self:
        if self.tables and set(self.tables) != set(self.parties[1:]):
            raise ValueError("its tables are not those of its clients")
        if any(table.ranked * table.slots > self.widths[party] for party, table in self.tables.items()):
            raise ValueError("a table has more ranks than inputs")
        return self

    @property
    def joined(self) -> Mapping[str, JoinedTable]:
        return self.tables

    @property
    def counted_rows(self) -> int:
        """So many of the first rows must be of enough people for each client's `min_rows`."""
        return 0


class LearningPlan(JoiningPlan):
    """Of a program that learns from the labels."""

    train: SomeRows
    shown: list[str] = Field([])  # the parties that see their own statistics
    published: list[str] = Field([])  # the clients whose figures the server is shown
    condition: list[_Words | Literal["&", "|"]] = Field([], max_length=2 * MAX_CLAUSES)  # as `Analysis` has it
    staggered: bool = False  # in survival, the rows have strata or entries
    own_figures: ClassVar[str] = "figures by column"

    @model_validator(mode="after")
    def _shows_its_own_parties(self) -> Self:
        if not (set(self.shown) <= set(self.parties) and set(self.published) <= set(self.parties[1:])):
            raise ValueError("it would show figures to a party that takes no part")
        return self

    def readers(self, party: str) -> list[str]:
        """Return who is shown the figures about `party`'s columns."""
        return [*[party] * (party in self.shown), *[SERVER] * (party in self.published)]

    def mass(self, party: str) -> float:
        """Return the most that the training rows' squares add up to, along any axis of `party`'s whitened inputs."""
        if (table := self.tables.get(party)) is None:
            return 2.0 ** ceil_log2(self.train)
        # An optional client's rows count as a quarter more, and any number of training rows may take its last one.
        uses = 2 * max(self.repeats, self.train / table.absent_rows) if table.optional else self.repeats
        return 2.0 ** (ceil_log2(table.rows) + ceil_log2(uses))

    @property
    def joined_rows(self) -> int:
        return self.train

    @property
    def counted_rows(self) -> int:
        return self.train


class ModelPlan(Plan):
    """All that is public about a model."""

    model: ModelName
    settings: dict[str, Any]
    task: PlannedTask
    outputs: Outputs
    layers: dict[str, Layers] = Field({})  # of the encoders that learn from labels
    # For each interaction across parties, whose pieces it multiplies.
    crossings: list[Annotated[list[str], Field(min_length=2, max_length=MAX_FACTORS)]] = Field([], max_length=MAX_TERMS)
    input_reach: int = Field(FIRST_REACH, ge=FIRST_REACH, le=INPUT_REACH)
    train: Rows = 0
    shares: dict[str, Outline] = Field({}, max_length=2 * MAX_CLIENTS)  # the checkpoint's, or the model's

    @model_validator(mode="after")
    def _suits_its_model(self) -> Self:
        if not set(self.layers) <= set(self.parties):
            raise ValueError("it has an encoder for a party that takes no part")
        pieces = Counter(party for parties in self.crossings for party in parties)
        if pieces != +Counter({party: len(own.piece_columns) for party, own in self.marks.items()}):
            raise ValueError("its interactions do not fit its parties' pieces")
        self.spec.settings.model_validate(self.settings)
        return self

    @property
    def spec(self) -> Spec:
        return SPECS[self.model]

    @property
    def stored(self) -> Mapping[str, Outline]:
        return self.shares


class ScoringPlan(ModelPlan):
    """Of a program on named people. A client with events brings each in every period, and the server joins one."""

    test: Rows = 0  # the rows to score
    periods: dict[str, Annotated[int, Field(ge=2)]] = Field({})

    @model_validator(mode="after")
    def _periods_make_tables(self) -> Self:
        if not all(name in self.parties[1:] and 0 < self.test * own <= MAX_ROWS for name, own in self.periods.items()):
            raise ValueError("its periods do not fit its clients and its rows")
        return self

    @property
    def joined(self) -> Mapping[str, JoinedTable]:
        return {party: JoinedTable(rows=self.test * own, periods=own) for party, own in self.periods.items()}

    @property
    def joined_rows(self) -> int:
        return self.test if self.periods else 0


class FitPlan(LearningPlan, ModelPlan):
    input_reach: int = Field(INPUT_REACH, ge=FIRST_REACH, le=INPUT_REACH)
    validation: Rows = 0
    patience: int | None = Field(None, ge=1)
    label_epsilon: float | None = Field(None, ge=0.01, le=20)
    weight_bound: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] | None = None  # if rows have weights, whose mean is 1
    loss_power: int = Field(0, ge=0, le=60)  # the coded labels divide the loss by this power of two
    effective_rows: int | None = Field(None, ge=0)  # what the training rows are worth under `job.weight`, roughly
    seed: int = Field(0, ge=0, lt=2**63)  # it orders batches and samples columns, and does not depend on any data
    step: int = Field(0, ge=0, le=100_000)  # at which a resumed fit goes on
    constrained: bool = False  # some party has set `monotone`; which, and for what, stays its own
    has_terms: bool = False  # the server has chosen them
    grouped: bool = False  # the errors are clustered by `job.group`
    baseline: tuple[_Points, _Points] = (0, 0)  # the strata and the times at which the baseline survival is opened

    @property
    def joined_rows(self) -> int:
        return self.train + self.validation

    def mass(self, party: str) -> float:
        """The products across parties count as the server's inputs, and no row of one is longer than 1."""
        return math.ldexp(super().mass(party), ceil_log2(1 + len(self.crossings) * (party == SERVER)))

    @property
    def label_bound(self) -> float:
        return self.task.label_bound(self.train, self.outputs, self.label_epsilon)


@dataclass(frozen=True)
class Forecast:
    """Roughly what a program takes at one party, in bytes, beyond that party's own table."""

    memory: float
    traffic: float  # on one client's link, or the helper's
    disk: float = 0

    def check(self, remedy: str) -> None:
        if self.memory > MAX_MEMORY_BYTES or self.traffic > MAX_TRAFFIC_BYTES:
            message = (
                f"this job could not finish: it would need about {size_in_words(self.memory)} of memory at each party "
                f"and {size_in_words(self.traffic)} on each link. {remedy}"
            )
            raise ConfigError(message, public=message)


def size_in_words(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
