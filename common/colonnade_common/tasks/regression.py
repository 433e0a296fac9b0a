"""A quantity, by least squares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.numeric.comparisons import clamp, rounded, shortened
from colonnade_common.numeric.polynomials import Precision
from colonnade_common.numeric.products import square
from colonnade_common.shares.ring import NARROW, WIDE, ceil_log2
from colonnade_common.shares.values import Shared
from colonnade_common.tasks.amount_tally import ErrorTally
from colonnade_common.tasks.tally import Scope, Tally
from colonnade_common.tasks.task import Coding, Outcome, Room, Task, weighted_mean


@dataclass(frozen=True)
class Regression(Task):
    name = "regression"
    words = "Predicts a number."
    effect = "Effect"
    method = "A least-squares regression"
    labels_are = "numbers"
    quadratic = dispersed = has_likelihood = True
    may_separate = False

    def coding(self, train: Floats, table: Floats, room: Room) -> Coding:
        """A model that cuts gradients at 1 gets a unit that no row's error is likely to pass."""
        centre = float(train.mean())
        size = 2 * np.abs(train - centre).max() if room.gradient <= 1 else train.std()
        unit = 2.0 ** ceil_log2(float(size) or 1)
        return Coding(centre, unit, unit * unit)

    def coded(self, labels: Floats, coding: Coding) -> Floats:
        return (labels - coding.centre) / coding.unit

    def prior(self, coded: Floats, weights: Floats | None = None) -> Floats:
        return weighted_mean(coded, weights)

    def losses(self, margins: Floats, coded: Floats) -> Floats:
        return (margins - coded) ** 2

    def label_bound(self, rows: int, outputs: int, epsilon: float | None) -> float:
        """The coded labels have a mean square of at most 1."""
        return max(math.sqrt(rows), 8)

    async def judge(self, margins: Shared, labels: Shared, *, bits: int, precision: Precision, room: Room) -> Outcome:
        errors = await self.residuals(margins, labels)
        losses = await square(await shortened(await rounded(errors, errors.bits, WIDE), 30))
        return Outcome(margins.broadcast(*labels.shape), errors, losses)

    async def curvature(self, predicted: Shared, bits: int) -> Shared:
        return predicted.engine.constant(np.ones(predicted.shape), bits)

    async def derivatives(self, outcome: Outcome, bits: int) -> Sequence[Shared]:
        gradients = (await clamp(outcome.errors, -1, 1, bits=bits)).narrowed()
        return gradients, gradients.engine.constant(np.ones(gradients.shape), bits, NARROW)

    async def residuals(self, margins: Shared, labels: Shared) -> Shared:
        return await rounded(margins, labels.bits) - labels

    def tally(self, scope: Scope) -> Tally[Task]:
        return ErrorTally(self, scope)
