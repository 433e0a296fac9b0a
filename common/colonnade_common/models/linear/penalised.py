"""Newton's steps by a rough inverse of the Hessian, which serves where the penalty keeps the weights small."""

import math

from colonnade_common.models.linear.limits import WEIGHT_BITS
from colonnade_common.models.linear.objective import Objective, Point
from colonnade_common.models.linear.steps import Steps
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded
from colonnade_common.numeric.room import bits_left, dot_product, matrix_product
from colonnade_common.numeric.solving import inverse, quick_inverse
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared

_SPREAD = "spread"  # among what is kept, it says that a Hessian's eigenvalues were too far apart for the quick way
_ROUNDING = 2.0 ** (3 - WEIGHT_BITS)  # how far weights wander at an optimum
_SPECTRAL = "the bound of an inverse is that of its eigenvalues"


class PenalisedSteps(Steps):
    def __init__(self, objective: Objective, tolerance: float) -> None:
        self._objective, self._limits, self._tolerance = objective, objective.limits, tolerance
        self.kept = dict(objective.context.shares)
        self._ending: tuple[Shared, Bits] | None = None
        self._curvatures: Shared | None = None

    async def look_ahead(self, point: Point) -> None:
        self._ending, self._curvatures = await point.value.engine.together(
            self._end_from(point), self._new_curvatures(point)
        )

    async def step(self, point: Point) -> tuple[Shared, bool]:
        engine, limits = point.value.engine, self._limits
        if self._ending and await engine.decide(self._ending[1], what=STOP):
            return self._ending[0], True
        if self._curvatures is None:
            return await _solved(self.kept["inverse"], point.gradient), False
        hessian = (await self._objective.hessian_of(self._curvatures)).matrix
        if _SPREAD not in self.kept:
            found, margin = await quick_inverse(hessian, most=limits.steepest)

            async def is_spread() -> bool:
                return await engine.decide(await negative(margin), what=STOP)

            step, has_failed = await engine.together(self._step_by(found, point), is_spread())
            if not has_failed:
                return step, False
            self.kept[_SPREAD] = engine.zeros((1,))
        least = 0.9 * limits.ridge
        found = await inverse(hessian, least=least, most=limits.steepest, error=1e-3, what=STOP)
        return await self._step_by(found.within(1.01 / least, because="the ridge bounds the inverse"), point), False

    async def is_rounding(self, step: Shared) -> bool:
        """In a cohort far from its table's mean, a weight's last bit moves the margins by more than the tolerance."""
        under = await below(step.reshape(-1), [-_ROUNDING, _ROUNDING])
        return await step.engine.decide(await all_of(under[0] ^ under[1]), what=STOP)

    async def _new_curvatures(self, point: Point) -> Shared | None:
        """Least squares has the same Hessian everywhere."""
        is_known = self._limits.plan.task.quadratic and "inverse" in self.kept
        return None if is_known else await self._objective.curvatures(point)

    async def _step_by(self, found: Shared, point: Point) -> Shared:
        bits = min(10 + ceil_log2(self._limits.steepest), bits_left(found.bound), found.bits)
        step, self.kept["inverse"] = await found.engine.together(_solved(found, point.gradient), rounded(found, bits))
        return step

    async def _end_from(self, point: Point) -> tuple[Shared, Bits] | None:
        """Return a step that would end the fit, and whether it is short enough to.

        Near an optimum the Hessian hardly changes, so the last one can tell. A slope that reaches the clamp makes the
        step too long by itself, and smaller numbers take fewer rounds.
        """
        if (last := self.kept.get("inverse")) is None:
            return None
        most = 2.0 ** ceil_log2(2 * self._tolerance * math.sqrt(self._limits.steepest))
        slopes = (await clamp(point.gradient, -most, most)).reshape(-1, 1)
        length = math.sqrt(len(slopes)) * most
        reach = 1.1 * last.bound * length
        bits = max(min(last.bits + slopes.bits, bits_left(reach)), WEIGHT_BITS)
        step = await matrix_product(last, slopes, bits=bits, within=reach, because=_SPECTRAL, clamped=True)

        async def is_short() -> Bits:
            bits = min(step.bits + slopes.bits, bits_left(2 * reach * length))
            decrement = await dot_product(slopes.T, step.T, bits=bits, within=reach * length, because=_SPECTRAL)
            return await negative(decrement - self._tolerance**2)

        return await step.engine.together(rounded(step.reshape(*point.gradient.shape), WEIGHT_BITS), is_short())


async def _solved(inverted: Shared, gradient: Shared) -> Shared:
    step = await matrix_product(inverted, gradient.reshape(-1, 1), bits=WEIGHT_BITS, clamped=True)
    return step.reshape(*gradient.shape)
