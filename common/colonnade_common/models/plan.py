"""What every party knows of a program before it runs: shapes and settings. It is all that the helper is told.

It comes from the server, so every size has a bound, and each party checks the forecast that follows from it.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from colonnade_common.config.base import Settings
from colonnade_common.config.encoders import Layers
from colonnade_common.config.links import MAX_CLIENTS, SERVER, is_party_name
from colonnade_common.errors import ConfigError
from colonnade_common.jobs.settings import Task
from colonnade_common.models import SPECS, ModelName
from colonnade_common.models.spec import MAX_REASONS
from colonnade_common.programs.select.settings import SelectSettings

MAX_WEIGHT = 256
MAX_EXPLAINED = 500  # columns in all: each takes one more score of every row
MAX_ROWS, MAX_WIDTH, MAX_OUTPUTS = 1 << 26, 1 << 20, 1024
# No job beyond these could finish. A site's policy has its own, lower limits.
MAX_MEMORY_BYTES, MAX_TRAFFIC_BYTES = 16e9, 5e12

_Rows = Annotated[int, Field(ge=0, le=MAX_ROWS)]
_Width = Annotated[int, Field(ge=0, le=MAX_WIDTH)]


class Outline(Settings):
    """All that is public about a stored array of shares."""

    shape: list[Annotated[int, Field(ge=0, le=MAX_ROWS)]] = Field(max_length=4)
    ring: Literal[1, 32, 64]
    bits: int = Field(0, ge=-1000, le=1000)
    bound: float = Field(1, ge=0)


class Plan(Settings):
    program: Literal["select", "fit", "evaluate", "score", "explain", "describe"]
    model: ModelName
    settings: dict[str, Any]  # the model's, or selection's
    task: Task
    outputs: int = Field(ge=1, le=MAX_OUTPUTS)
    # The server, then each client or relay group.
    groups: list[list[str]] = Field(min_length=1, max_length=MAX_CLIENTS + 1)
    columns: dict[str, _Width]  # after each party's own steps
    widths: dict[str, _Width]  # of the matrices that the program takes
    layers: dict[str, Layers] = Field({})  # of the encoders that learn from labels
    train: _Rows = 0
    validation: _Rows = 0
    test: _Rows = 0  # in a scoring job, the rows to score
    patience: int | None = Field(None, ge=1)
    label_epsilon: float | None = Field(None, ge=0.01, le=20)
    weight_bound: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] | None = None  # if rows have weights, whose mean is 1
    effective_rows: int | None = Field(None, ge=0)  # what the training rows are worth under `job.weight`, roughly
    shown: list[str] = Field([])  # the parties that see their own statistics
    withhold_scores: bool = False  # of the test rows, whose metrics then come from counts
    reasons: int = Field(0, ge=0, le=MAX_REASONS)  # for each scored row
    explained: dict[str, Annotated[int, Field(ge=0, le=MAX_EXPLAINED)]] = Field({})  # each party's columns, as read
    rehearsal: bool = False  # only its counts are wanted: no party's statistics, and nothing without a client
    seed: int = Field(0, ge=0, lt=2**63)  # it orders batches and samples columns, and does not depend on any data
    step: int = Field(0, ge=0, le=100_000)  # at which a resumed fit goes on
    shares: dict[str, Outline] = Field({}, max_length=64)  # the checkpoint's, or the model's

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        parties = self.parties
        if not (
            self.groups[0] == [SERVER]
            and len(set(parties)) == len(parties) <= MAX_CLIENTS + 1
            and all(map(is_party_name, parties))
            and set(parties) == set(self.widths) == set(self.columns) >= {*self.shown, *self.layers}
            and all(len({self.widths[party] for party in group}) == 1 for group in self.groups)
        ):
            raise ValueError("its parties do not fit together")
        if self.program in ("select", "fit", "describe") and not self.train:
            raise ValueError("it has no training rows")
        if self.rehearsal and (self.shown or not self.withhold_scores):
            raise ValueError("its rehearsal would open too much")
        if self.program == "explain" and not (
            set(self.explained) == set(parties)
            and all(len({self.explained[party] for party in group}) == 1 for group in self.groups)
            and 0 < self.reasons <= self.explained_columns <= MAX_EXPLAINED
        ):
            raise ValueError("its reasons do not fit its columns")
        (SelectSettings if self.program == "select" else SPECS[self.model].settings).model_validate(self.settings)
        return self

    def for_scoring(self, rows: int) -> "Plan":
        return self.model_copy(update={"program": "score", "validation": 0, "test": rows})

    @property
    def explained_columns(self) -> int:
        return sum(self.explained.get(group[0], 0) for group in self.groups)

    @property
    def parties(self) -> list[str]:
        return [party for group in self.groups for party in group]

    @property
    def label_bound(self) -> float:
        """How far from zero a training label can be. A quantity has a mean square of at most 1."""
        if self.task == "regression":
            return max(math.sqrt(self.train), 8)
        if self.label_epsilon is None:
            return 1
        choices = self.outputs if self.task == "multiclass" else 2
        epsilon = self.label_epsilon / (self.outputs if self.task == "multilabel" else 1)
        # Unbiased responses are at most 1 + (choices − 1) / (e^ε − 1).
        return 1 + (choices - 1) / (epsilon + epsilon * epsilon / 2)

    @property
    def stored_bytes(self) -> int:
        return sum(math.prod(outline.shape) * max(outline.ring // 8, 1) for outline in self.shares.values())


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
