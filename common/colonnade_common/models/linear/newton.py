"""Newton's method with step halving. It opens to everyone whether to stop."""

from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.models.curve import record_losses
from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.direct import DirectSteps
from colonnade_common.models.linear.information import Information
from colonnade_common.models.linear.iterative import IterativeSteps
from colonnade_common.models.linear.limits import WEIGHT_BITS
from colonnade_common.models.linear.objective import Objective, Point
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.losses import prior_of
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.comparisons import clamp, negative, rounded
from colonnade_common.shares.values import Shared

_LEAST_TOLERANCE = 2.0**-18  # the rounding of the gradient alone gives steps nearly this long
_SLACK = 2.0**-15  # the error of the loss
_HALVINGS = 24


@dataclass(frozen=True)
class Solution:
    estimates: Shared  # the weights, with all the bits that the last step gave
    iterations: int
    settled: bool = False  # every weight that has an optimum is there
    separated: bool = False  # some have none
    information: Information | None = None  # of a precise fit that settled


async def solve(objective: Objective | Cox, settings: LinearSettings) -> Solution:
    context, tolerance = objective.context, max(settings.tolerance, _LEAST_TOLERANCE)
    is_wide = isinstance(objective, Objective) and not objective.limits.dense
    steps = IterativeSteps(objective, tolerance) if is_wide else DirectSteps(objective, tolerance)  # type: ignore[arg-type]
    point = await objective.at(context.shares.get("weights") or _first_weights(objective), flat=not context.shares)
    for iteration in range(context.plan.step + 1, settings.max_iterations + 1):
        step, is_last = await steps.step(point)
        lower = None if is_last else await _descend(objective, point, step)
        point = lower or point
        await record_losses(context, point.train_loss, point.validation_loss)
        if is_last:
            step, separated, information = await steps.finish(point, step)
            estimates = await _bounded(objective, point.weights - step, step.bits)
            settled = await objective.is_in_range(point)
            return Solution(estimates, iteration, settled, separated, information if settled else None)
        if lower is None:
            return Solution(point.weights, iteration)
        state = {**steps.kept, "weights": point.weights}
        await context.progress.step_done(iteration, settings.max_iterations, state.copy)
    return Solution(point.weights, settings.max_iterations)


async def _descend(objective: Objective | Cox, point: Point, step: Shared) -> Point | None:
    for _ in range(_HALVINGS):
        trial = await objective.at(await _bounded(objective, point.weights - step, WEIGHT_BITS))
        if (await step.engine.publish(await negative(await objective.rise(point, trial) - _SLACK), what=STOP))[0]:
            return trial
        step = await rounded(step.scaled(-1), WEIGHT_BITS)
    return None


def _first_weights(objective: Objective | Cox) -> Shared:
    context = objective.context
    shape = context.layout.width, context.plan.outputs

    def intercepts() -> Floats:
        return np.eye(shape[0], 1) * prior_of(context)

    return context.engine.input(SERVER, intercepts, shape, bits=WEIGHT_BITS, bound=objective.limits.weight_reach)


async def _bounded(objective: Objective | Cox, weights: Shared, bits: int) -> Shared:
    return await clamp(weights, -objective.limits.weight_reach, objective.limits.weight_reach, bits=bits)
