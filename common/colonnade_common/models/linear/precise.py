"""Newton's steps with no penalty to speak of. A step's *decrement* is its square, weighted by the curvature.

A direction may have far less curvature than the ridge λ. Its slope is then mere rounding, but the Hessian's inverse B
would make a long step of that. So steps are damped by a power of I − λB, which is near 1 in other directions.
"""

import numpy as np

from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.information import Information
from colonnade_common.models.linear.limits import WEIGHT_BITS
from colonnade_common.models.linear.objective import Hessian, Objective, Point
from colonnade_common.models.linear.steps import Steps
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.products import Masked, both, masked
from colonnade_common.numeric.room import bits_left, dot_product, matrix_product, product
from colonnade_common.numeric.solving import inverse
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate

_DECREMENT_BITS, _ESTIMATE_BITS, _DAMPING_BITS = 50, 34, 30
_MOST_TOLERANCE = 1e-4  # the Hessian has to settle
_NO_LOSS = 2.0**-5  # summed over all rows, of which each then has its own class at odds of 30 to 1
_NEGLIGIBLE = 2.0**-16  # of the loss summed over all rows: a step of 1/256 of a standard error


class PreciseSteps(Steps):
    def __init__(self, objective: Objective | Cox, tolerance: float) -> None:
        self._objective, self._limits = objective, objective.limits
        self._tolerance = min(tolerance, _MOST_TOLERANCE)
        shares = objective.context.shares
        # The first inverse and the last, the last Hessian and decrement, and the goals.
        self.kept = dict(shares) if "goals" in shares else {}
        self._hessian = Hessian(shares["hessian"]) if "hessian" in shares else None
        self._earlier: Hessian | None = None
        self._was_rough = False
        self._damping: list[Masked] = []  # the second power and the eighth

    async def step(self, point: Point) -> tuple[Shared, bool]:
        constant = self._limits.plan.task.quadratic  # least squares has the same Hessian everywhere
        # A rough one gives no variance under a penalty, so the last one can tell whether to stop.
        spares = self._was_rough and bool(self._limits.l2) and not getattr(self._objective, "is_coarse", False)
        stale = "inverse" in self.kept and (constant or spares)
        if not stale:
            await self._invert(point)
        self._damping = await self._dampings()
        step = await self._solved(point.gradient, WEIGHT_BITS)
        if await step.engine.decide(await self._is_last(point, step), what=STOP):
            return step, True
        if stale and not constant:
            await self._invert(point)
            step = await self._solved(point.gradient, WEIGHT_BITS)
        return step, False

    async def finish(self, point: Point, step: Shared) -> tuple[Shared, bool, Information | None]:
        limits, objective, task = self._limits, self._objective, self._limits.plan.task
        assert self._hessian is not None
        covariance, is_rough = self.kept["inverse"], self._was_rough and not limits.l2
        if is_rough and isinstance(objective, Cox):
            is_rough = not await objective.is_near(point, self._hessian, covariance)
        if (is_rough or not task.canonical) and not limits.l2:
            covariance = await self._inverse_of(await objective.hessian(point, expected=True))
            self.kept["inverse"] = covariance if is_rough else self.kept["inverse"]
        inverses = self.kept["first"], self.kept["inverse"], covariance
        step, information = await step.engine.together(
            self._solved(point.gradient, _ESTIMATE_BITS),
            Information.of(self._earlier, self._hessian, *inverses, ridge=limits.ridge),
        )
        separated = task.may_separate and await step.engine.decide(await information.separated(), what=STOP)
        return step, separated, information

    async def _inverse_of(self, hessian: Hessian) -> Shared:
        limits = self._limits
        # Only Cox's Hessian, a difference, can be rounded to less than its ridge.
        least = limits.ridge * (0.9 if limits.plan.task.by_row else 0.5)
        found = await inverse(hessian.matrix, least=least, most=limits.steepest, error=1e-5, what=STOP)
        found = found.within(1.01 / least, because="the ridge bounds the inverse")
        return await rounded(found, min(20 + ceil_log2(limits.steepest), bits_left(found.bound), found.bits))

    async def _invert(self, point: Point) -> None:
        self._was_rough = isinstance(self._objective, Cox) and self._objective.steps_roughly
        hessian = await self._objective.hessian(point)
        self.kept["inverse"] = await self._inverse_of(hessian)
        self._earlier, self._hessian, self.kept["hessian"] = self._hessian, hessian, hessian.matrix
        if "goals" not in self.kept:
            self.kept |= {"first": self.kept["inverse"], "goals": await self._goals(hessian.matrix[0, 0])}

    async def _goals(self, mean_curvature: Shared) -> Shared:
        """Return the decrements that are short and negligible. Rare labels and row weights scale the loss down."""
        unit = await rounded(mean_curvature.scaled(2 * self._limits.plan.task.has_classes), 24)
        goals = [self._tolerance**2, _NEGLIGIBLE / self._limits.plan.train]
        bits = 8 - ceil_log2(min(goals))
        found = await product(unit, unit.engine.constant(goals, bits), bits=_DECREMENT_BITS, clamped=True)
        return found + 2.0**-_DECREMENT_BITS

    async def _dampings(self) -> list[Masked]:
        shrunk, powers = await rounded(self.kept["inverse"].scaled(ceil_log2(self._limits.ridge)), _DAMPING_BITS), []
        power = await masked(-shrunk + np.eye(len(shrunk)))
        for _ in range(3):
            square = await matrix_product(
                power, power, bits=_DAMPING_BITS, within=1.1, because="no eigenvalue is above 1"
            )
            powers.append(power := await masked(square))
        return powers[::2]

    async def _solved(self, gradient: Shared, bits: int) -> Shared:
        step = await matrix_product(self.kept["inverse"], gradient.reshape(-1, 1), bits=bits, clamped=True)
        step = await matrix_product(self._damping[0], step, bits=bits, clamped=True)
        return step.reshape(*gradient.shape)

    async def _is_last(self, point: Point, step: Shared) -> Bits:
        # With about as much curvature as the ridge, steps crawl and figures are withheld. That holds nothing up.
        step = await matrix_product(self._damping[1], step.reshape(-1, 1), bits=WEIGHT_BITS, clamped=True)
        decrement = await dot_product(point.gradient.reshape(1, -1), step.T, bits=_DECREMENT_BITS, clamped=True)
        # Near an optimum, a negligible step is followed by a short one. Two in a row lead to no optimum.
        pair = decrement + self.kept.get("decrement", 1)
        self.kept["decrement"] = decrement
        # Only a failed inverse gives a decrement far below 0.
        tests = [decrement + 2.0**-20, concatenate([decrement, pair]) - self.kept["goals"]]
        under = await step.engine.each(map(negative, [concatenate(tests), *self._left_to_separate(point)]))
        return await both(~under[0][0], ~await all_of(~concatenate(under)[1:]))

    def _left_to_separate(self, point: Point) -> list[Shared]:
        """Return what is below 0 once the classes have separated wholly, if they can."""
        limits, plan = self._limits, self._limits.plan
        if limits.l2 or not plan.task.has_classes or plan.label_epsilon is not None:
            return []
        return [point.train_loss - _NO_LOSS]
