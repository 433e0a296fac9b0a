"""Time to an event. The labels are whether it was seen, and the time. Its loss is Cox's, in the linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.tasks.classes import Binary, named, one_hot_of
from colonnade_common.tasks.risk_tally import RiskTally
from colonnade_common.tasks.tally import Scope, Tally
from colonnade_common.tasks.task import Task, numbers


@dataclass(frozen=True)
class Survival(Task):
    """The classes are that of the censored rows, then the event's."""

    name = "survival"
    words = "Ranks people by the hazard of an event, by Cox regression. The event is {positive}."
    effect = "Hazard ratio"
    method = "A Cox model with Efron's ties"
    labels_are = "two classes"
    measured = "time"
    by_row = False
    has_likelihood = True

    def outputs(self, labels: Floats) -> Floats:
        return labels[:, :1]

    def members(self, labels: Floats) -> Mask:
        return Binary().members(labels)

    def strata(self, labels: Floats) -> Indices:
        return Binary().strata(self.outputs(labels))

    def prior(self, coded: Floats, weights: Floats | None = None) -> Floats:
        return np.zeros(1)

    def average(self, labels: Floats) -> Floats:
        return np.zeros(1)

    def label_columns(self, labels: Floats, classes: Sequence[str]) -> dict[str, Array]:
        return {"label": named(classes, self.members(labels)), "label_time": labels[:, 1]}

    def read_columns(self, columns: Mapping[str, Sequence[str]], classes: Sequence[str]) -> tuple[Floats, Floats]:
        events = one_hot_of(columns["label"], classes)[:, 1:]
        return np.hstack([events, numbers(columns, "label_time")]), numbers(columns, "prediction")

    def label_bound(self, rows: int, outputs: int, epsilon: float | None) -> float:
        return 1

    def tally(self, scope: Scope) -> Tally[Task]:
        return RiskTally(self, scope)
