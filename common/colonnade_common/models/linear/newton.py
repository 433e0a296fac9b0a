"""Newton's method with step halving. It opens to everyone whether to stop."""

from dataclasses import dataclass, replace

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.models.curve import record_losses
from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.information import Information
from colonnade_common.models.linear.iterative import IterativeSteps
from colonnade_common.models.linear.limits import WEIGHT_BITS
from colonnade_common.models.linear.objective import Objective, Point
from colonnade_common.models.linear.penalised import PenalisedSteps
from colonnade_common.models.linear.precise import PreciseSteps
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.linear.steps import Steps
from colonnade_common.models.losses import prior_of
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded
from colonnade_common.numeric.products import number
from colonnade_common.numeric.room import matrix_product
from colonnade_common.shares.values import Shared

_LEAST_TOLERANCE = 2.0**-18  # the rounding of the gradient alone gives steps nearly this long
_SLACK = 2.0**-15  # the error of the loss
_HALVINGS = 24
_HEAD_STEPS, _NEAR = 5, 2.0**-10  # a decrement, after whose step a row's log hazard is right to about three digits


@dataclass(frozen=True)
class Solution:
    estimates: Shared  # the weights, with all the bits that the last step gave
    iterations: int
    point: Point  # from which that step was taken
    settled: bool = False  # every weight that has an optimum is there
    separated: bool = False  # some have none
    information: Information | None = None  # of a precise fit that settled


async def solve(objective: Objective | Cox, settings: LinearSettings) -> Solution:
    context, tolerance = objective.context, max(settings.tolerance, _LEAST_TOLERANCE)
    steps = _steps_for(objective, tolerance)
    weights, flat = context.shares.get("weights") or _first_weights(objective), not context.shares
    if flat and isinstance(objective, Cox) and objective.steps_roughly:
        weights, flat = await _head_start(replace(objective, is_coarse=True), weights, tolerance), False
    point = await objective.at(weights, flat=flat)
    await steps.look_ahead(point)
    for iteration in range(context.plan.step + 1, settings.max_iterations + 1):
        step, is_last = await steps.step(point)
        if not is_last:
            lower, is_last = await step.engine.together(
                _descend(objective, steps, point, step), steps.is_rounding(step)
            )
            point = point if is_last else lower or point
        await record_losses(context, point.train_loss, point.validation_loss)
        if is_last:
            step, separated, information = await steps.finish(point, step)
            estimates = await _bounded(objective, point.weights - step, step.bits)
            settled = await objective.is_in_range(point)
            return Solution(estimates, iteration, point, settled, separated, information if settled else None)
        if lower is None:
            return Solution(point.weights, iteration, point)
        state = {**steps.kept, "weights": point.weights}
        await context.progress.step_done(iteration, settings.max_iterations, state.copy)
    return Solution(point.weights, settings.max_iterations, point)


def _steps_for(objective: Objective | Cox, tolerance: float) -> Steps:
    if isinstance(objective, Cox) or objective.limits.precise:
        return PreciseSteps(objective, tolerance)
    return (PenalisedSteps if objective.limits.dense else IterativeSteps)(objective, tolerance)


async def _head_start(objective: Cox, weights: Shared, tolerance: float) -> Shared:
    """Come near the optimum by a few steps on a cheaper loss."""
    point: Point = await objective.at(weights, flat=True)
    steps = PreciseSteps(objective, tolerance)
    for _ in range(_HEAD_STEPS):
        step, _ = await steps.step(point)
        if await step.engine.decide(await negative(steps.kept["decrement"] - _NEAR), what=STOP):
            # The step is taken unchecked, unless it would move some row's margin far.
            ahead = await matrix_product(objective.inputs, step, bits=8, clamped=True)
            under = await number(await below(ahead, [-1, 1]))
            is_short = await negative((under[0] + (1 - under[1])).sum() - 1)
            if await step.engine.decide(is_short, what=STOP):
                return await _bounded(objective, point.weights - step, WEIGHT_BITS)
            break
        if (lower := await _descend(objective, steps, point, step)) is None:
            break
        point = lower
    return point.weights


async def _descend(objective: Objective | Cox, steps: Steps, point: Point, step: Shared) -> Point | None:
    engine = step.engine

    async def is_lower(trial: Point) -> bool:
        return await engine.decide(await negative(await objective.rise(point, trial) - _SLACK), what=STOP)

    for _ in range(_HALVINGS):
        trial = await objective.at(await _bounded(objective, point.weights - step, WEIGHT_BITS))
        if (await engine.together(is_lower(trial), steps.look_ahead(trial)))[0]:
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
