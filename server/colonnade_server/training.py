"""What the server's stages of training work with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.data.features import Features
from colonnade_common.data.partition import Partition
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.question import Question
from colonnade_common.jobs.request import Request
from colonnade_common.link.link import Link
from colonnade_common.models.plan import JoinedTable
from colonnade_common.open.registry import method_module
from colonnade_common.storage.state import State
from colonnade_common.tasks.tally import Counts
from colonnade_common.tasks.task import Metrics, Threshold
from colonnade_common.tasks.thresholds import Rule
from colonnade_server.attempt import Attempt
from colonnade_server.checkpoints import Checkpoints
from colonnade_server.stages.division import Division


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
    rehearsal: bool = False  # it is judged by counts alone, and not kept
    threshold: Threshold | None = None  # by default where the weighted loss would put it
    rule: Rule | None = None  # by which the validation rows choose another threshold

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

    def group_name(self, group: Sequence[str]) -> str:
        return self.config.group_name(group)


def lacking(supplied: Sequence[Mask], rows: int) -> Mask:
    """Return the rows that any of these clients lacks."""
    whole: Mask = np.all([np.ones(rows, np.bool_), *supplied], axis=0)
    return ~whole


@dataclass(frozen=True)
class Evaluation:
    scores: Floats | None  # of the test rows, unless a site's policy withholds them
    test: Metrics | None
    validation: Metrics | None
    without: dict[str, Metrics]
    threshold: Threshold
    counts: Counts | None = None  # of the test rows, if their scores are withheld


@dataclass(frozen=True)
class Trained:
    state: State  # the keys "inputs" and "model" of the server's part
    # One entry for each epoch, iteration or round: "step", "train_loss" and, with validation rows, "validation_loss".
    curve: list[dict[str, float]]
    summary: dict[str, Any]  # goes into summary.json under the model's name
    evaluation: Evaluation
    settings: Mapping[str, object] = field(default_factory=dict)  # the model's, with the defaults that applied
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Scoring:
    """The rows of a scoring job."""

    config: Federation
    features: Floats
    attempt: Attempt | None  # none, if the model has no client
    supplied: Mapping[str, Mask]
    scratch: Path


class Method(Protocol):
    """A way to train and to score: `stages.sealed`, or a module of `open`."""

    async def train(self, training: Training) -> Trained: ...

    async def score(self, state: State, rows: Scoring) -> Floats:
        """Return rows × outputs: the margins."""


def method_for(asked: Question | Request) -> Method:
    name = method_module(asked.protocol, sealed="stages.sealed")
    return cast(Method, import_module(f"colonnade_server.{name}"))
