"""Effects with their standard errors, for a fit without a penalty. Each party gets those of its own columns.

With T the turn from a party's inputs to its effects, their variances are the diagonal of T H⁻¹ Tᵀ / N, and for a
quantity that times the dispersion. Only that diagonal is opened.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting, Holding
from colonnade_common.models.figures import open_estimates
from colonnade_common.models.legend import Comparison, Legend
from colonnade_common.models.linear.clusters import LOG_BITS, Clusters
from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.information import Information
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.linear.limits import Limits
from colonnade_common.models.linear.newton import Solution
from colonnade_common.models.linear.notes import Cause, Obstacle
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.linear.spec import EFFECTS, ERRORS, EXACT_EFFECTS
from colonnade_common.models.losses import counted_rows
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.spec import STOP, WITHHELD
from colonnade_common.numeric.comparisons import clamp, negative
from colonnade_common.numeric.functions import log
from colonnade_common.numeric.products import both, masked, number, where
from colonnade_common.numeric.room import dot_product, matrix_product
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.grid import Whole
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared, stack

_DIRECTION_BITS, _LENGTH_STEPS = 36, 64
_RATIOS = {"": "estimate", "_low": "low", "_high": "high"}  # of odds, hazards or rates
_CAUSES = None, Cause.SEPARATES, Cause.COPIED, Cause.EXACT  # by the number that is opened
_ROUNDING_POWER = 12  # a residual must be 200 times its rounding, which then moves an effect by 0.005 errors

Effect = dict[str, Any]


@dataclass(frozen=True)
class Effects:
    """What all parties' effects have in common."""

    context: Fitting
    estimates: Shared
    information: Information
    log_factor: Shared  # of every variance
    too_exact: Bits
    degrees: Shared | None  # of freedom, if the task is dispersed
    clusters: Clusters | None

    @classmethod
    async def of(cls, objective: Objective | Cox, solution: Solution) -> Self | Obstacle:
        context, engine, plan = objective.context, objective.context.engine, objective.context.plan
        if plan.outputs > 1:
            return Obstacle.OUTPUTS
        if not objective.limits.dense:
            return Obstacle.WIDE
        if plan.label_epsilon is not None:
            return Obstacle.RANDOMISED
        if (information := solution.information) is None:
            return Obstacle.UNSETTLED
        if (log_weight := await _log_of_common_weight(context)) is None:
            return Obstacle.WEIGHTS
        clusters = await Clusters.of(objective, solution.estimates) if plan.repeats > 1 else None
        found = partial(cls, context, solution.estimates, information, clusters=clusters)
        if not (plan.task.dispersed and isinstance(objective, Objective)):
            return found(log_weight, engine.constant_bits(np.zeros(1)), None)
        (log_square, too_exact), rank = await engine.together(
            _log_mean_square(objective, solution.estimates), information.rank(objective.penalty.hessian(1))
        )
        rows = engine.input(SERVER, lambda: counted_rows(context).sum(), (1,), bits=0, bound=plan.train)
        return found(log_square - log_weight, too_exact, None if clusters else rows - rank)

    async def open(
        self, party: str, reader: str, read: Legend | None, withheld: Mask, unit: float
    ) -> dict[str, Effect | Cause | None]:
        """Return an entry for each of `party`'s contrasts, at `reader`: None for those that are `withheld`."""
        context, engine, plan, own = self.context, self.context.engine, self.context.plan, self.context.own.get(party)
        span, shape = context.layout.spans[party], (plan.columns[party], plan.widths[party])
        turn = Turn.of(own) if own else None
        kept = engine.input_bits(reader, lambda: np.pad(~withheld, (0, shape[0] - len(withheld))), shape[:1])

        def directions() -> Floats:
            assert turn is not None
            return np.pad(turn.directions, ((0, shape[0] - len(turn.lengths)), (0, 0)))

        rows, weights = (
            await masked(engine.input(party, directions, shape, bits=_DIRECTION_BITS, bound=1)),
            self.estimates[span],
        )
        length = 1.01 * math.sqrt(len(weights)) * weights.bound
        verdicts, along = await engine.together(
            self.information.along(rows, span),
            matrix_product(rows, weights, bits=weights.bits, within=length, because="by Cauchy-Schwarz"),
        )
        doubtful, plain = await engine.together(both(verdicts.doubtful, kept), both(~verdicts.doubtful, kept))
        sound, copied, exact = await engine.together(
            both(plain, ~self.too_exact), both(doubtful, verdicts.copied), both(plain, self.too_exact)
        )
        codes = (await number(stack([doubtful, copied, exact])) * np.array([[1], [1], [3]])).sum(0)
        if self.clusters:
            logs = await self.clusters.log_variances(verdicts.turned, verdicts.observed)
        else:
            logs = await log(verdicts.variances, least=0.5 / Limits.of(plan).steepest, bits=LOG_BITS) + self.log_factor
        logs, along = await engine.together(where(sound, logs), where(sound, along[:, 0]))
        causes, variances = await engine.together(
            engine.open(codes, to=reader, what=WITHHELD), engine.open(logs, to=reader, what=ERRORS)
        )
        degrees: Floats | None = np.zeros(1)
        if self.degrees:
            degrees = await engine.open(self.degrees, to=reader, what=_degrees(plan))

        def spread() -> Floats:
            assert variances is not None and degrees is not None
            return np.sqrt(np.exp(variances) / (max(degrees[0], 1) if self.degrees else 2.0 ** ceil_log2(plan.train)))

        found = await open_estimates(along, spread, to=reader, what=_estimates(plan))
        if read is None or found is None or degrees is None or causes is None:
            return {}
        errors = spread()

        def entry(place: int, own: Comparison) -> Effect | Cause:
            cause, size = Cause.COPIED if own.copied else _CAUSES[int(causes[place])], own.size * unit
            return cause or _effect(
                found[place] * size, errors[place] * size, degrees[0], own.reference, ratios=not plan.task.quadratic
            )

        return {own.name: None if withheld[place] else entry(place, own) for place, own in enumerate(read.effects)}


def _estimates(plan: FitPlan) -> Opening:
    return EXACT_EFFECTS if plan.task.quadratic else EFFECTS


def _degrees(plan: FitPlan) -> Opening:
    return ERRORS.on(Whole(-sum(plan.widths.values()), plan.train))


def effects_shown(plan: FitPlan, reader: str, columns: int) -> list[Shown]:
    each = (Shown(reader, what, columns) for what in (WITHHELD, ERRORS, _estimates(plan)))
    return [*each, Shown(reader, _degrees(plan), plan.task.dispersed and plan.repeats == 1)]


@dataclass(frozen=True)
class Turn:
    directions: Floats  # effects × inputs, of nearly length 1, or 0 for an effect that is copied
    lengths: Floats
    copied: Mask  # by the party's own columns

    @classmethod
    def of(cls, own: Holding) -> Self:
        whitening: Whitening = own.input_map
        contrasts = np.zeros((len(own.contrasts), len(whitening.factor)))
        for row, contrast in zip(contrasts, own.contrasts, strict=True):
            row[list(contrast.weights)] = list(contrast.weights.values())
        standard, axes = contrasts * whitening.factor, whitening.axes
        copied = np.linalg.norm(standard - standard @ axes @ axes.T, axis=1) > 1e-6 * np.linalg.norm(standard, axis=1)
        matrix = standard @ whitening.basis * ~copied[:, None]
        fractions, powers = np.frexp(np.linalg.norm(matrix, axis=1).clip(1e-300))
        lengths = np.ldexp(np.ceil(fractions * _LENGTH_STEPS) / _LENGTH_STEPS, powers)
        return cls((matrix / lengths[:, None]).clip(-1, 1), lengths, copied)


async def _log_of_common_weight(context: Fitting) -> Shared | None:
    """Rows that all weigh the same, or nothing, are just fewer rows. Return None for any other weights."""
    engine, bound = context.engine, context.plan.weight_bound
    if bound is None:
        return engine.zeros((1,))

    def weights() -> Floats:
        assert context.server_labels.training_weights is not None
        return context.server_labels.training_weights[counted_rows(context)]

    if (await engine.publish(engine.input_bits(SERVER, lambda: np.ptp(weights()) > 0, (1,)), what=STOP))[0]:
        return None
    return engine.input(SERVER, lambda: math.log(min(weights().max() / bound, 1)), (1,), bits=LOG_BITS, bound=8)


async def _log_mean_square(objective: Objective, estimates: Shared) -> tuple[Shared, Bits]:
    """Return the logarithm of the squared residuals over N, and whether they are little more than rounding."""
    residuals, power = await masked((await objective.residuals(estimates)).T), objective.limits.rows_power
    bits = 2 * residuals.value.bits + 2
    sums, stretch = await estimates.engine.together(
        dot_product(residuals, residuals, bits=bits - power, clamped=True),
        dot_product(estimates.T, estimates.T, bits=4),
    )
    rounding = stretch.scaled(_ROUNDING_POWER - 2 * objective.columns.bits)
    least = 2.0 ** (_ROUNDING_POWER + 3 - bits)
    mean = sums.scaled(-power)
    too_exact = negative(mean - await clamp(rounding, -1, 1, bits=bits - 8) - least)
    return await estimates.engine.together(log(mean, least=least, bits=LOG_BITS), too_exact)


def _effect(estimate: float, error: float, degrees: float, reference: str | None, *, ratios: bool) -> Effect:
    """Intervals are Wald's, at 95%: by Student's t where there are `degrees` of freedom, and otherwise normal."""
    from scipy.special import ndtr, ndtri, stdtr, stdtrit

    tail, quantile = (partial(stdtr, degrees), stdtrit(degrees, 0.975)) if degrees > 0 else (ndtr, ndtri(0.975))
    figures = {
        "estimate": estimate,
        "std_error": error,
        "low": estimate - quantile * error,
        "high": estimate + quantile * error,
    }
    figures["p"] = 2 * tail(-abs(estimate) / error)
    if ratios:
        with np.errstate(over="ignore"):
            figures |= {f"ratio{end}": min(np.exp(figures[key]), 1e300) for end, key in _RATIOS.items()}
    return {name: float(value) for name, value in figures.items()} | ({"reference": reference} if reference else {})
