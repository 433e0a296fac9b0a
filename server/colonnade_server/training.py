"""What the server's stages of training work with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.data.contrast import RowMarks
from colonnade_common.data.features import Features
from colonnade_common.data.partition import Partition
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.question import Question
from colonnade_common.jobs.request import Request
from colonnade_common.link.link import Link
from colonnade_common.models.plan import JoinedTable
from colonnade_common.open.registry import method_module
from colonnade_common.storage.state import State
from colonnade_common.tasks.tally import Findings, Truth
from colonnade_common.tasks.task import Metrics, Threshold
from colonnade_common.tasks.thresholds import Rule
from colonnade_server.attempt import Attempt
from colonnade_server.checkpoints import Checkpoints
from colonnade_server.stages.division import Division
from colonnade_server.studies.budget import Budget


@dataclass(frozen=True)
class Training:
    """One division of the rows, ready to be fitted. With no `attempt`, it is the baseline: the server's model alone."""

    config: Federation
    seed: int
    folder: Path
    division: Division
    taught: Partition[Floats]  # the labels, after any randomised response
    table_labels: Floats  # of all of the server's rows, shared or not
    features: Features  # the server's own columns, possibly none
    attempt: Attempt | None = None
    columns: Mapping[str, int] = field(default_factory=dict)  # of each client that takes part
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    withhold_scores: bool = False
    weights: Partition[Floats] | None = None  # from the column `job.weight`
    repeats: int = 1  # no ID has more rows
    rehearsal: bool = False  # only the metrics of its test rows are wanted
    fold: bool = False
    threshold: Threshold | None = None  # by default where the weighted loss would put it
    rule: Rule | None = None  # by which the validation rows choose another threshold
    marks: RowMarks | None = None  # of the server's training rows
    clusters: Indices | None = None  # of those, by `job.group`
    strata: Sequence[str] = ()

    @property
    def links(self) -> dict[str, Link]:
        return {name: self.attempt.links[name] for name in self.columns} if self.attempt else {}

    @property
    def groups(self) -> list[list[str]]:
        return [group for group in self.config.groups() if group[0] in self.columns]

    @property
    def tables(self) -> dict[str, JoinedTable]:
        return {name: table for name, table in self.division.order.cohort.tables.items() if name in self.columns}

    @property
    def partial(self) -> Mask:
        """The test rows that an optional client lacks."""
        order = self.division.order
        return lacking([order.supplied[name].test for name in self.config.optional_clients], len(order.rows.test))

    @property
    def budget(self) -> Budget | None:
        """None, where no client takes part."""
        return self.attempt.budget if self.attempt and self.columns else None

    def group_name(self, group: Sequence[str]) -> str:
        return self.config.group_name(group)


def lacking(supplied: Sequence[Mask], rows: int) -> Mask:
    """Return the rows that any of these clients lacks."""
    whole: Mask = np.all([np.ones(rows, np.bool_), *supplied], axis=0)
    return ~whole


@dataclass(frozen=True)
class Evaluation:
    scores: Floats | None  # of the test rows, if every site allows that
    findings: Mapping[str, Findings]  # "test" and "validation"; with optional clients, the test's "ok" and "partial"
    without: Mapping[str, Findings]
    threshold: Threshold
    held_out: tuple[Array, Truth] | None = None  # the server's shares of the test margins, to be judged again

    @property
    def kept(self) -> Array | None:
        return self.held_out[0] if self.held_out else None

    def metrics(self, part: str) -> Metrics | None:
        return self.findings[part].metrics if part in self.findings else None

    @property
    def notes(self) -> list[str]:
        parts = {f"{part.capitalize()} rows": own for part, own in self.findings.items()}
        parts |= {f"Without {name}": own for name, own in self.without.items()}
        return [f"{title}: {note}" for title, own in parts.items() for note in own.notes]


@dataclass(frozen=True)
class Trained:
    state: State  # the keys "inputs" and "model" of the server's part
    # For some epochs, iterations or rounds: "step", "train_loss" and, with validation rows, "validation_loss".
    curve: list[dict[str, float]]
    summary: dict[str, Any]  # goes into summary.json under the model's name
    evaluation: Evaluation
    settings: Mapping[str, object] = field(default_factory=dict)  # the model's, with the defaults that applied
    notes: Sequence[str] = ()
    published: Mapping[str, Any] = field(default_factory=dict)  # by client


@dataclass(frozen=True)
class Scoring:
    """The rows of a scoring job."""

    config: Federation
    features: Floats
    attempt: Attempt | None  # none, if the model has no client
    supplied: Mapping[str, Mask]
    scratch: Path
    # Of the clients that bring each row in several periods: how many, and the places of those that the server takes.
    periods: Mapping[str, int] = field(default_factory=dict)
    places: Mapping[str, Indices] = field(default_factory=dict)


class Method(Protocol):
    """A way to train and to score: `stages.sealed`, or a module of `open`."""

    async def train(self, training: Training) -> Trained: ...

    async def score(self, state: State, rows: Scoring) -> Floats:
        """Return rows × outputs: the margins."""


def method_for(asked: Question | Request) -> Method:
    name = method_module(asked.protocol, sealed="stages.sealed")
    return cast(Method, import_module(f"colonnade_server.{name}"))
