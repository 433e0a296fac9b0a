"""Effects with their standard errors, for a fit without a penalty. Each party gets those of its own columns.

With T the turn from a party's inputs to its effects, their variances are the diagonal of T H⁻¹ Tᵀ / N, and for a
quantity that times the dispersion. Only that diagonal is opened, and the tests of whole terms.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting, Holding
from colonnade_common.models.figures import open_estimates
from colonnade_common.models.legend import Comparison, Legend
from colonnade_common.models.linear.cases import Cases
from colonnade_common.models.linear.clusters import Clusters
from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.crossing import term_counts
from colonnade_common.models.linear.hazards import Drift
from colonnade_common.models.linear.information import Information, Verdicts
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.linear.likelihood import has_likelihood, open_likelihood
from colonnade_common.models.linear.limits import Limits
from colonnade_common.models.linear.newton import Solution
from colonnade_common.models.linear.notes import Cause, Obstacle
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.linear.spec import EFFECTS, ERRORS, EXACT_EFFECTS, TERMS
from colonnade_common.models.losses import counted_rows
from colonnade_common.models.marking import terms_of
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.spec import STOP, WITHHELD
from colonnade_common.models.subset import server_marks
from colonnade_common.models.term_tests import BITS, LEAST_VARIANCE, LOG_BITS, TermTests, wald
from colonnade_common.numeric.comparisons import clamp, negative
from colonnade_common.numeric.functions import log, normalise
from colonnade_common.numeric.products import Masked, both, masked, number, where
from colonnade_common.numeric.room import dot_product, matrix_product, product
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.grid import Whole
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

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
    drift: Drift | None  # in survival
    likelihood: dict[str, float]  # at the server

    @classmethod
    async def of(cls, objective: Objective | Cox, solution: Solution, cases: Cases | None) -> Self | Obstacle:
        context, engine, plan = objective.context, objective.context.engine, objective.context.plan
        if plan.outputs > 1:
            return Obstacle.OUTPUTS
        if not objective.limits.dense:
            return Obstacle.WIDE
        if plan.label_epsilon is not None:
            return Obstacle.RANDOMISED
        if (information := solution.information) is None:
            return Obstacle.UNSETTLED
        counted = cases.counted if cases else server_marks(context, lambda: counted_rows(context)[:, None], 1)
        log_weight, clusters = await _log_of_common_weight(context), None
        is_robust = log_weight is None or plan.repeats > 1 or plan.grouped or LinearSettings(**plan.settings).robust
        if is_robust and (clusters := await Clusters.of(objective, solution, counted)) is None:
            return Obstacle.GROUPS
        factor, too_exact = log_weight or engine.zeros((1,)), engine.constant_bits(np.zeros(1))
        log_square = degrees = drift = rank = None
        if plan.task.dispersed or has_likelihood(plan):
            rank = await information.rank(objective.penalty.hessian(1))
        if isinstance(objective, Cox) and log_weight and plan.marks:
            drift = await Drift.of(objective, solution.point, information.covariance)
        if isinstance(objective, Objective) and plan.task.dispersed and rank:
            log_square, too_exact = await _log_mean_square(objective, solution.estimates)
            factor, degrees = log_square - factor, None if clusters else counted.sum() - rank
        if degrees and cases and cases.chosen:
            # The degrees of freedom would count a few incomplete rows. So they include those, and the factor makes up.
            told = degrees + await where(*await cases.few_left_out())
            logs = await log(concatenate([told, degrees]), least=1, bits=LOG_BITS)
            factor, degrees = factor + logs[0] - logs[1], told
        likelihood = {}
        if cases and rank and has_likelihood(plan):
            likelihood = await open_likelihood(cases, solution.point.train_loss, log_square, rank)
        return cls(context, solution.estimates, information, factor, too_exact, degrees, clusters, drift, likelihood)

    async def open(
        self, party: str, reader: str, read: Legend | None, withheld: Mask, unit: float
    ) -> tuple[dict[str, Effect | Cause | None], list[Effect]]:
        """Return, at `reader`, each of `party`'s effects, or None if it is `withheld`, and each term's tests."""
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
        counts = term_counts(plan, party)
        logs, tests = await _Tested(self, party, span, *counts, rows, verdicts, sound).logs()
        logs, along = await engine.together(where(sound, logs), where(sound, along[:, 0]))
        causes, variances = await engine.together(
            engine.open(codes, to=reader, what=WITHHELD), engine.open(logs, to=reader, what=ERRORS)
        )
        joint, drifting = [None if own is None else await engine.open(own, to=reader, what=TERMS) for own in tests]
        degrees: Floats | None = np.zeros(1)
        if self.degrees:
            degrees = await engine.open(self.degrees, to=reader, what=_degrees(plan))

        def divisor() -> float:
            assert degrees is not None
            return float(max(degrees[0], 1) if self.degrees else 2.0 ** ceil_log2(plan.train))

        def spread() -> Floats:
            assert variances is not None
            return np.sqrt(np.exp(variances) / divisor())

        found = await open_estimates(along, spread, to=reader, what=_estimates(plan))
        if read is None or found is None or degrees is None or causes is None:
            return {}, []
        errors = spread()

        def entry(place: int, own: Comparison) -> Effect | Cause:
            cause, size = Cause.COPIED if own.copied else _CAUSES[int(causes[place])], own.size * unit
            return cause or _effect(
                found[place] * size, errors[place] * size, degrees[0], own.reference, ratios=not plan.task.quadratic
            )

        entries = [None if withheld[place] else entry(place, own) for place, own in enumerate(read.effects)]
        terms, joints = list[Effect](), iter(() if joint is None else joint)
        for place in range(len(read.terms) * (len(read.terms) == counts[0])):
            given = [entry for entry, own in zip(entries, read.effects, strict=True) if own.term == place]
            statistic = math.exp(next(joints, 0)) * divisor() if len(given) > 1 else 0
            terms.append({"df": len(given), "statistic": None, "p": None})
            if len(sure := [own for own in given if isinstance(own, dict)]) == len(given):
                statistic = statistic or (sure[0]["estimate"] / sure[0]["std_error"]) ** 2
                terms[-1] |= wald(statistic, len(given), degrees[0])
            if drifting is not None:
                test = wald(math.exp(drifting[place]) * divisor(), len(given))
                terms[-1]["proportional_hazards"] = test if len(sure) == len(given) else None
        return {own.name: entry for own, entry in zip(read.effects, entries, strict=True)}, terms


@dataclass(frozen=True)
class _Tested:
    """The variances of one party's effects, and the tests of its terms."""

    effects: Effects
    party: str
    span: slice
    terms: int
    joint: int  # of those have several effects
    directions: Masked
    verdicts: Verdicts
    sound: Bits

    async def logs(self) -> tuple[Shared, list[Shared | None]]:
        """Return the logarithms of the variances, of the joint tests, and of the tests of proportional hazards."""
        effects, engine = self.effects, self.sound.engine
        least, drift = 0.5 / Limits.of(effects.context.plan).steepest, effects.drift if self.terms else None
        if not (effects.clusters or self.joint or drift):
            return await log(self.verdicts.variances, least=least, bits=LOG_BITS) + effects.log_factor, [None, None]
        # Along these directions the Hessian gives variances from 1 to 4.
        sizes = await normalise(self.verdicts.variances, least=least)
        scaled = await masked(await product(self.directions, sizes.power(-1)[:, None], bits=_DIRECTION_BITS))
        spread = await matrix_product(
            scaled, effects.information.covariance[self.span, self.span], bits=BITS, clamped=True
        )
        covariance = plain = await matrix_product(spread, scaled.T, bits=BITS, clamped=True)
        factor = effects.log_factor
        if clusters := effects.clusters:
            turned = await matrix_product(scaled, effects.information.inverse[self.span], bits=BITS, clamped=True)
            covariance, factor = await clusters.covariance(turned), clusters.log_factor
        tests = await TermTests.of(self.party, self._terms, self.sound)

        async def test(matrix: Shared, weights: Shared | None, factor: Shared, *, joint: bool) -> Shared | None:
            if weights is None:
                return None
            along = await matrix_product(scaled, weights[self.span], bits=BITS, clamped=True)
            return await tests.logs(matrix, along, self.joint if joint else self.terms, joint=joint) - factor

        logs, *found = await engine.together(
            log(covariance[np.diag_indices(len(covariance))], least=LEAST_VARIANCE, bits=LOG_BITS),
            test(covariance, effects.estimates if self.joint else None, factor, joint=True),
            test(
                plain,
                drift.direction if drift else None,
                effects.log_factor + (drift.log_factor if drift else 0),
                joint=False,
            ),
        )
        return logs + sizes.log(LOG_BITS) + factor, found

    def _terms(self) -> Indices:
        contrasts = self.effects.context.own[self.party].contrasts
        names = list(terms_of(contrasts))
        places = [names.index(own.term or own.name) for own in contrasts]
        return np.array(places + [-1] * (len(self.sound) - len(places)), np.intp)


def _estimates(plan: FitPlan) -> Opening:
    return EXACT_EFFECTS if plan.task.quadratic else EFFECTS


def _degrees(plan: FitPlan) -> Opening:
    return ERRORS.on(Whole(-sum(plan.widths.values()), plan.train))


def effects_shown(plan: FitPlan, party: str, reader: str) -> list[Shown]:
    each = (Shown(reader, what, plan.columns[party]) for what in (WITHHELD, ERRORS, _estimates(plan)))
    terms, joint = term_counts(plan, party)
    tests = Shown(reader, TERMS, joint + terms * (not plan.task.by_row))
    return [*each, tests, Shown(reader, _degrees(plan), plan.task.dispersed and plan.repeats == 1)]


@dataclass(frozen=True)
class Turn:
    directions: Floats  # effects × inputs, of nearly length 1, or 0 for an effect that is copied
    lengths: Floats
    copied: Mask  # by the party's own columns

    @classmethod
    def of(cls, own: Holding) -> Self:
        whitening: Whitening = own.input_map
        matrix, copied = np.zeros((len(own.contrasts), whitening.width)), np.zeros(len(own.contrasts), np.bool_)
        for place, contrast in enumerate(own.contrasts):
            columns = list(contrast.weights)
            standard = whitening.factor[columns] * list(contrast.weights.values())
            copied[place] = _leaves_span(whitening.axes, columns, standard)
            matrix[place] = 0 if copied[place] else standard @ whitening.basis[columns]
        fractions, powers = np.frexp(np.linalg.norm(matrix, axis=1).clip(1e-300))
        lengths = np.ldexp(np.ceil(fractions * _LENGTH_STEPS) / _LENGTH_STEPS, powers)
        return cls((matrix / lengths[:, None]).clip(-1, 1), lengths, copied)


def _leaves_span(axes: Floats, columns: list[int], weights: Floats) -> bool:
    along, whole = weights @ axes[columns], weights @ weights
    if along @ along < 0.99 * whole:  # as in most of a wide table, where the exact test would be slow
        return True
    rest = axes @ along
    rest[columns] -= weights
    return bool(rest @ rest > 1e-12 * whole)


async def _log_of_common_weight(context: Fitting) -> Shared | None:
    """Rows that all weigh the same, or nothing, are just fewer rows. Return None for any other weights."""
    engine, bound = context.engine, context.plan.weight_bound
    if bound is None:
        return engine.zeros((1,))

    def weights() -> Floats:
        assert context.server_labels.training_weights is not None
        return context.server_labels.training_weights[counted_rows(context)]

    if await engine.decide(engine.input_bits(SERVER, lambda: np.ptp(weights()) > 0, (1,)), what=STOP):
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
