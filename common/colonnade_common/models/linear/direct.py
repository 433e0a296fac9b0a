"""Newton's steps by inverting the Hessian. A step's *decrement* is its square, weighted by the curvature."""

from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.information import Information
from colonnade_common.models.linear.limits import WEIGHT_BITS
from colonnade_common.models.linear.objective import Hessian, Objective, Point
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.products import both
from colonnade_common.numeric.room import bits_left, dot_product, matrix_product, product
from colonnade_common.numeric.solving import inverse
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate

_DECREMENT_BITS, _PRECISE_DECREMENT_BITS, _ESTIMATE_BITS = 40, 50, 34
_MOST_TOLERANCE = 1e-4  # of a precise fit, whose Hessian has to settle
_NEGLIGIBLE = 2.0**-16  # of the loss summed over all rows: a step of 1/256 of a standard error


class DirectSteps:
    def __init__(self, objective: Objective | Cox, tolerance: float) -> None:
        self._objective, self._limits = objective, objective.limits
        self._tolerance = min(tolerance, _MOST_TOLERANCE) if self._limits.precise else tolerance
        shares = objective.context.shares
        # What a resumed fit needs. A precise one also has its first inverse, and its last Hessian and decrement.
        self.kept: dict[str, Shared] = {} if self._limits.precise and "goals" not in shares else dict(shares)
        self._hessian = Hessian(shares["hessian"]) if "hessian" in shares else None
        self._earlier: Hessian | None = None

    async def step(self, point: Point) -> tuple[Shared, bool]:
        """Return the step from `point`, and whether it is the last."""
        constant = self._limits.plan.task.quadratic  # least squares has the same Hessian everywhere
        # Near an optimum the Hessian hardly changes, so the last one can tell whether to stop, and spare a new one.
        stale = "inverse" in self.kept and (constant or not self._limits.precise)
        if not stale:
            await self._invert(point)
        step = await self._solved(point.gradient, WEIGHT_BITS)
        if (await step.engine.publish(await self._is_last(point.gradient, step), what=STOP))[0]:
            return step, True
        if stale and not constant:
            await self._invert(point)
            step = await self._solved(point.gradient, WEIGHT_BITS)
        return step, False

    async def finish(self, point: Point, step: Shared) -> tuple[Shared, bool, Information | None]:
        """Return the last step, whether the classes separate, and what the Hessian says of the weights."""
        limits, objective, task = self._limits, self._objective, self._limits.plan.task
        if not limits.precise:
            return step, False, None
        assert self._hessian is not None
        covariance = self.kept["inverse"]
        if isinstance(objective, Objective) and not task.canonical and not limits.l2:
            covariance = await self._inverse_of(await objective.hessian(point, expected=True))
        inverses = self.kept["first"], self.kept["inverse"], covariance
        step, information = await step.engine.together(
            self._solved(point.gradient, _ESTIMATE_BITS),
            Information.of(self._earlier, self._hessian, *inverses, ridge=limits.ridge),
        )
        separated = task.may_separate and (await step.engine.publish(await information.separated(), what=STOP))[0]
        return step, bool(separated), information

    async def _inverse_of(self, hessian: Hessian) -> Shared:
        limits, error = self._limits, 1e-5 if self._limits.precise else 1e-3
        # Only Cox's Hessian, a difference, can be rounded to less than its ridge.
        least = limits.ridge * (0.9 if limits.plan.task.by_row else 0.5)
        found = await inverse(hessian.matrix, least=least, most=limits.steepest, error=error, what=STOP)
        found = found.within(1.01 / least, because="the ridge bounds the inverse")
        bits = (20 if limits.precise else 10) + ceil_log2(limits.steepest)
        return await rounded(found, min(bits, bits_left(found.bound), found.bits))

    async def _invert(self, point: Point) -> None:
        hessian = await self._objective.hessian(point)
        self.kept["inverse"] = await self._inverse_of(hessian)
        if self._limits.precise:
            self._earlier, self._hessian, self.kept["hessian"] = self._hessian, hessian, hessian.matrix
            if "goals" not in self.kept:
                self.kept |= {"first": self.kept["inverse"], "goals": await self._goals(hessian.matrix[0, 0])}

    async def _goals(self, mean_curvature: Shared) -> Shared:
        """Return the decrements that are short and negligible. Rare labels and row weights scale the loss down."""
        unit = await rounded(mean_curvature.scaled(2 * self._limits.plan.task.has_classes), 24)
        goals = [self._tolerance**2, _NEGLIGIBLE / self._limits.plan.train]
        bits = 8 - ceil_log2(min(goals))
        found = await product(unit, unit.engine.constant(goals, bits), bits=_PRECISE_DECREMENT_BITS, cut=True)
        return found + 2.0**-_PRECISE_DECREMENT_BITS

    async def _solved(self, gradient: Shared, bits: int) -> Shared:
        step = await matrix_product(self.kept["inverse"], gradient.reshape(-1, 1), bits=bits, cut=True)
        return step.reshape(*gradient.shape)

    async def _is_last(self, gradient: Shared, step: Shared) -> Bits:
        limits = self._limits
        # Where the curvature is below the ridge, steps crawl and figures are withheld. Those directions are damped out.
        for _ in range(2 * limits.precise):
            gradient -= await rounded(step.scaled(ceil_log2(limits.ridge)), gradient.bits)
            step = await self._solved(gradient, WEIGHT_BITS)
        bits = _PRECISE_DECREMENT_BITS if limits.precise else _DECREMENT_BITS
        decrement = await dot_product(gradient.reshape(1, -1), step.reshape(1, -1), bits=bits, cut=True)
        if not limits.precise:
            return await negative(decrement - self._tolerance**2)
        # Near an optimum, a negligible step is followed by a short one. Two in a row lead to no optimum.
        pair = decrement + self.kept.get("decrement", 1)
        self.kept["decrement"] = decrement
        # Only a failed inverse gives a decrement far below 0.
        under = await negative(concatenate([concatenate([decrement, pair]) - self.kept["goals"], decrement + 2.0**-20]))
        return await both(~await all_of(~under[:2]), ~under[2])
