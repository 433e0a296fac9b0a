"""How fine and how large the numbers of a fit are. All of it follows from the plan.

Sums over rows are divided by N, the training rows rounded up to a power of two. A client's training rows need not be
white, so every bound rests on its `mass`.
"""

import math
from dataclasses import dataclass
from typing import Self

from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.plan import FitPlan
from colonnade_common.numeric.room import bits_left
from colonnade_common.numeric.solving import WIDEST_SPECTRUM
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.tasks.task import Room

ROW_ROOM = Room(gradient=128)
WEIGHT_BITS, USUAL_WEIGHT_REACH = 20, 255.0
DENSE_UNKNOWNS = 128  # up to here, the Hessian is formed and inverted
BLOCK_CELLS = 1 << 15
_LEAST_PENALTY = 2.0**-4  # that keeps the weights small and the Hessian far from singular by itself
_USUAL_RIDGE, _FINEST_RIDGE, _COX_RIDGE = 2.0**-18, 2.0**-44, 2.0**-32
_ITERATIVE_SPECTRUM = 2.0**23  # the largest eigenvalue over the least, that conjugate residuals have bits for
_VALIDATION_REACH, _MOST_USUAL_REACH = 256, 2.0**14


@dataclass(frozen=True)
class Limits:
    plan: FitPlan
    l2: float

    @classmethod
    def of(cls, plan: FitPlan) -> Self:
        return cls(plan, LinearSettings.model_validate(plan.settings).l2)

    @property
    def rows_power(self) -> int:
        return ceil_log2(self.plan.train)

    @property
    def masses(self) -> dict[str, float]:
        return {party: self.plan.mass(party) for party in self.plan.parties}

    @property
    def crowding(self) -> float:
        """No eigenvalue of ZᵀZ / N is larger."""
        return math.ldexp(sum(self.masses.values()), -self.rows_power)

    @property
    def length(self) -> float:
        """Of a column over the training rows, with its rounding."""
        return 1.02 * math.sqrt(max(self.masses.values()))

    @property
    def reaches(self) -> dict[str, float]:
        """For each party, what a row's absolute values add up to at the most. A validation row is pulled in to that."""
        return {
            party: max(1.001 * math.sqrt(self.plan.widths[party] * mass), _VALIDATION_REACH)
            for party, mass in self.masses.items()
        }

    @property
    def reach(self) -> float:
        return 1.01 * sum(self.reaches.values())

    @property
    def dense(self) -> bool:
        return sum(self.plan.widths.values()) * self.plan.outputs <= DENSE_UNKNOWNS

    @property
    def wide(self) -> bool:
        """Whether the rows leave many directions to the penalty alone, whose size then differs widely among them."""
        return not self.dense and 2 * sum(self.plan.widths.values()) > self.plan.train

    @property
    def has_effects(self) -> bool:
        return not self.l2 and self.plan.outputs == 1 and self.dense

    @property
    def precise(self) -> bool:
        """With no penalty to speak of, weights can be huge and curvatures tiny, which takes wider numbers."""
        return self.dense and (math.ldexp(self.l2, -self.plan.loss_power) < _LEAST_PENALTY or not self.plan.task.by_row)

    @property
    def row_curvature(self) -> float:
        """The most that a row's loss curves. Conjugate residuals take at most 1, which only lengthens their steps."""
        if not self.plan.task.by_row:
            return 2.0**self.rows_power  # a row can expect all the events
        most = self.plan.task.steepest(ROW_ROOM)
        return most if self.dense else min(most, 1)

    @property
    def heaviest_penalty(self) -> float:
        return max(math.ldexp(max(self.masses.values()), -self.rows_power), 1)

    @property
    def steepest(self) -> float:
        """No eigenvalue of the Hessian is larger."""
        return 1.1 * (self.row_curvature * self.crowding + self.heaviest_penalty + self.plan.task.exclusive)

    @property
    def ridge(self) -> float:
        """This is added to the Hessian, so that it has an inverse. It slows some steps, and moves no optimum."""
        if not self.dense:
            return max(_USUAL_RIDGE, 2.0 ** ceil_log2(self.steepest / _ITERATIVE_SPECTRUM))
        if not self.precise:
            divisor = 16 * max(self.masses.values()) * (self.plan.weight_bound or 1) * 2.0**self.plan.loss_power
            wanted = min(self.l2 / divisor, _USUAL_RIDGE)
        elif self.plan.task.by_row:
            wanted = max(_FINEST_RIDGE, 16 * 4.0 ** -sum(self.limb_bits))  # well above the columns' rounding
        else:
            wanted = _COX_RIDGE
        return 2.0 ** ceil_log2(max(wanted, 2 * self.steepest / WIDEST_SPECTRUM))

    @property
    def weight_reach(self) -> float:
        if self.precise:
            return math.floor(1.999 / math.sqrt(self.ridge))  # a weight that needs more has less curvature than that
        # A cohort can lie this far from its table's mean, and the intercept makes up for that.
        return min(math.floor(USUAL_WEIGHT_REACH * math.sqrt(self.heaviest_penalty)), _MOST_USUAL_REACH)

    @property
    def gradient_bits(self) -> int:
        return max(28, (23 if self.precise else 18) - ceil_log2(self.ridge) // 2)

    @property
    def hessian_bits(self) -> int:
        return min(56, bits_left(4 * self.steepest))

    @property
    def curvature_width(self) -> int:
        """What a Gram matrix leaves for its rows' curvatures."""
        return 23 if self.precise else 19

    @property
    def limb_bits(self) -> tuple[int, int]:
        """The fractional bits of columns that fit a Gram matrix, and how many more a second limb has room for."""
        first = bits_left(self.length**2 / 2, taken=self.curvature_width) // 2
        return first, bits_left(self.plan.train, taken=self.curvature_width) // 2 + 1

    @property
    def column_bits(self) -> int:
        """Unless the fit is `precise`: as many as its products can take without cutting their other factor."""
        by_margins = bits_left(2 * self.weight_reach * self.reach, taken=WEIGHT_BITS)
        return min(max(by_margins, 18), 22)
