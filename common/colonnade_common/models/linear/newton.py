"""Newton's method with step halving. It opens to everyone whether to stop."""

from dataclasses import dataclass

import numpy as np

from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting
from colonnade_common.models.curve import record_losses
from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.objective import WEIGHT_BITS, WEIGHT_REACH, Objective, Point
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.comparisons import clamp, negative, rounded, shortened, total
from colonnade_common.numeric.products import both, matmul, multiply
from colonnade_common.numeric.solving import conjugate_residuals, inverse
from colonnade_common.shares.values import Shared, concatenate

INNER_STEPS = 200
_LEAST_TOLERANCE = 2.0**-18  # the rounding of the gradient alone gives steps nearly this long
_SLACK = 2.0**-15  # the error of the loss
_HALVINGS = 16
_FLAT_BITS = 15


@dataclass(frozen=True)
class Solution:
    weights: Shared
    iterations: int
    converged: bool
    separated: bool
    inverse: Shared | None = None  # of the Hessian at the optimum, where it was formed
    loss: Shared | None = None  # the sum of the squared residuals, if the task is dispersed
    ridge: float = 0  # that was added to the Hessian


async def solve(context: Fitting, settings: LinearSettings) -> Solution:
    engine, plan = context.engine, context.plan
    objective = await (Objective if plan.task.by_row else Cox).share(context)
    newton = _Newton(objective)
    point = await objective.at(context.shares.get("weights") or _first_weights(context), flat=not context.shares)
    may_separate = plan.task.may_separate and settings.l2 <= plan.train * Objective.ridge / 16
    for iteration in range(plan.step + 1, settings.max_iterations + 1):
        # Near an optimum the Hessian hardly changes, so the last one can tell whether to stop, and spare a new one.
        stale = bool(newton.kept) and not may_separate
        step = await newton.step(point, stale=stale)
        converged, separated = await _verdict(objective, point, step, settings.tolerance, may_separate=may_separate)
        if converged or separated:
            await record_losses(context, point.train_loss, point.validation_loss)
            weights, inverted = await _bounded(point.weights - step), newton.kept.get("inverse")
            converged = not separated and (not isinstance(objective, Cox) or await objective.is_in_range(weights))
            spread = point.train_loss
            if isinstance(objective, Objective) and plan.task.dispersed and not plan.task.quadratic and not settings.l2:
                spread = await objective.pearson(weights)
            return Solution(weights, iteration, converged, separated, inverted, spread, objective.ridge)
        if stale and not plan.task.quadratic:  # least squares has the same Hessian everywhere
            step = await newton.step(point, stale=False)
        for halvings in range(_HALVINGS):
            trial = await objective.at(await _bounded(point.weights - step.scaled(-halvings)))
            if (await engine.publish(await negative(trial.value - point.value - _SLACK), what=STOP))[0]:
                point = trial
                break
        else:
            await record_losses(context, point.train_loss, point.validation_loss)
            return Solution(point.weights, iteration, converged=False, separated=False)
        await record_losses(context, point.train_loss, point.validation_loss)
        state = {**newton.kept, "weights": point.weights}
        await context.progress.step_done(iteration, settings.max_iterations, state.copy)
    return Solution(point.weights, settings.max_iterations, converged=False, separated=False)


def _first_weights(context: Fitting) -> Shared:
    shape = context.layout.width, context.plan.outputs

    def intercepts() -> np.ndarray:
        return np.eye(shape[0], 1) * context.plan.task.prior(context.server_labels.taught.train)

    return context.engine.input(SERVER, intercepts, shape, bits=WEIGHT_BITS, bound=WEIGHT_REACH)


async def _bounded(weights: Shared) -> Shared:
    return await clamp(weights, -WEIGHT_REACH, WEIGHT_REACH, bits=WEIGHT_BITS)


class _Newton:
    def __init__(self, objective: Objective | Cox) -> None:
        self._objective = objective
        self.kept = {name: value for name, value in objective.context.shares.items() if name == "inverse"}

    async def step(self, point: Point, *, stale: bool) -> Shared:
        objective, shape, gradient = self._objective, point.weights.shape, point.gradient.reshape(-1)
        if isinstance(objective, Objective) and not objective.dense:
            curvatures = await objective.curvatures(point)

            async def product(direction: Shared) -> Shared:
                return (await objective.curved(curvatures, direction.reshape(*shape))).reshape(-1) + direction.scaled(
                    -18
                )

            step = await conjugate_residuals(
                product,
                gradient,
                least=objective.ridge,
                most=objective.steepest,
                error=0.05,
                limit=INNER_STEPS,
                what=STOP,
            )
            return await _bounded(step.reshape(*shape))
        if not stale:
            hessian = await objective.hessian(point) + objective.ridge * np.eye(len(gradient))
            found = await inverse(hessian, least=objective.ridge / 2, most=objective.steepest, error=1e-3)
            self.kept["inverse"] = await rounded(found, 11)
        # No eigenvalue of the inverse is much above 1 / objective.ridge, and no entry of the gradient above 1.
        step = (await matmul(self.kept["inverse"], gradient[:, None])).within(
            2 / objective.ridge * len(gradient) ** 0.5, because="by Cauchy-Schwarz"
        )
        return await _bounded(step.reshape(*shape))


async def _verdict(
    objective: Objective | Cox, point: Point, step: Shared, tolerance: float, *, may_separate: bool
) -> tuple[bool, bool]:
    """Return whether the step is short enough to be the last, and whether it shows that the classes separate."""
    engine = objective.context.engine
    decrement = await shortened(await total(await multiply(point.gradient, step)), 58)
    tolerance = max(tolerance, _LEAST_TOLERANCE)
    short = await negative(decrement - max(tolerance * tolerance, 2.0**-decrement.bits))
    if not may_separate:
        return bool((await engine.publish(short, what=STOP))[0]), False
    # With no penalty to speak of, a step that moves margins but hardly lowers the loss moves only certain rows.
    moved = await rounded(await objective.mean_square_move(step), 20)
    tests = concatenate([await rounded(decrement, 20 + _FLAT_BITS) - moved.scaled(-_FLAT_BITS), 2.0**-16 - moved])
    flat = await negative(tests)
    converged, separated = await engine.publish(concatenate([short, await both(flat[0], flat[1])]), what=STOP)
    return bool(converged), bool(separated)
