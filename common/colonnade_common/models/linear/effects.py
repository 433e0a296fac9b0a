"""Effects with their standard errors, for a fit without a penalty. Each party gets those of its own columns.

With T the turn from a party's inputs to its effects, their variances are the diagonal of T H⁻¹ Tᵀ / N, and for a
quantity that times the dispersion. Only that diagonal is opened.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.models.context import Fitting, Holding
from colonnade_common.models.figures import open_estimates
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.linear.newton import Solution
from colonnade_common.models.linear.spec import ERRORS
from colonnade_common.numeric.comparisons import clamp, negative, rounded
from colonnade_common.numeric.products import dot, masked, matmul, multiply, where
from colonnade_common.shares.grid import Whole
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Shared

_TURN_BITS, _ESTIMATE_BITS, _VARIANCE_BITS, _LOSS_BITS = 20, 28, 10, 28
_RATIOS = {"": "estimate", "_low": "low", "_high": "high"}  # of odds, hazards or rates
_MOST_SHRINKAGE = 0.1  # of a variance by the ridge, whose square is what remains after correcting for it


@dataclass(frozen=True)
class _Turn:
    matrix: Floats  # effects × inputs, with a row of zeros for an effect that is withheld or has no estimate
    known: Mask

    @classmethod
    def of(cls, own: Holding) -> Self:
        whitening: Whitening = own.input_map
        contrasts = np.zeros((len(own.contrasts), len(whitening.factor)))
        for row, contrast in zip(contrasts, own.contrasts, strict=True):
            row[list(contrast.weights)] = list(contrast.weights.values())
        standard, axes = contrasts * whitening.factor, whitening.basis[:, whitening.basis.any(axis=0)]
        axes = axes / np.linalg.norm(axes, axis=0)
        # Among columns that copy each other, no one has an effect of its own.
        outside = np.linalg.norm(standard - standard @ axes @ axes.T, axis=1) > 1e-6 * np.linalg.norm(standard, axis=1)
        known = ~outside & ~contrasts[:, whitening.withheld | (whitening.factor == 0)].any(axis=1)
        return cls(standard @ whitening.basis * known[:, None], known)


async def own_effects(context: Fitting, party: str, solution: Solution, unit: float) -> dict[str, Any] | None:
    """Return `party`'s effects, there."""
    engine, plan, span, own = context.engine, context.plan, context.layout.spans[party], context.own.get(party)
    turn, shape = _Turn.of(own) if own else None, (plan.columns[party], plan.widths[party])
    lengths = np.linalg.norm(turn.matrix, axis=1) if turn else np.empty(0)

    def directions() -> Floats:
        assert turn is not None
        return np.pad(turn.matrix / np.maximum(lengths, 1e-300)[:, None], ((0, shape[0] - len(lengths)), (0, 0)))

    assert solution.inverse is not None and solution.loss is not None
    rows = await masked(engine.input(party, directions, shape, bits=_TURN_BITS, bound=1))
    reach = 3 / solution.ridge  # of the inverse's eigenvalues
    turned = await masked(
        await rounded(
            (await matmul(rows, solution.inverse[span])).within(reach, because="the ridge bounds the inverse"),
            _VARIANCE_BITS,
        )
    )
    # B inverts H + λ, so H⁻¹ is B + λB² and less.
    plain, squared = await engine.together(dot(turned[:, span], rows, 1), dot(turned, turned, 1))
    parts = (
        plain.within(reach, because="the ridge bounds the inverse"),
        squared.within(1.1 * reach * reach, because="the ridge bounds the inverse").scaled(ceil_log2(solution.ridge)),
    )
    plain, correction = await engine.each(rounded(part, _VARIANCE_BITS) for part in parts)
    # Columns that two parties have in common have no variance worth the name.
    variances = await where(await negative(correction - plain.times(_MOST_SHRINKAGE, 8)), plain + correction)
    degrees: Floats | None = np.zeros(1)
    if plan.task.dispersed:
        spare = 0 if plan.task.quadratic else 5
        mean_square = await clamp(solution.loss.scaled(-ceil_log2(plan.train)), 0, 2 << spare)
        variances = await multiply(variances, await rounded(mean_square, _LOSS_BITS - spare))
        first, *others = (_rank(context, other) for other in plan.parties)
        freedom = ERRORS.on(Whole(-context.layout.width, plan.train))
        degrees = await engine.open(plan.train - sum(others, first), to=party, what=freedom)
    opened = await engine.open(variances, to=party, what=ERRORS)

    def spread() -> Floats:
        assert opened is not None and degrees is not None
        return np.sqrt(opened / (max(degrees[0], 1) if plan.task.dispersed else 2.0 ** ceil_log2(plan.train)))

    weights = solution.weights[span]
    along = await matmul(engine.input(party, directions, shape, bits=_ESTIMATE_BITS, bound=1), weights)
    found = await open_estimates(
        along[:, 0].within(1.01 * len(weights) ** 0.5 * weights.bound, because="by Cauchy-Schwarz"), spread, to=party
    )
    if not (own and turn) or found is None or degrees is None:
        return None
    estimates, errors = (values[: len(lengths)] * lengths * unit for values in (found, spread()))
    return {
        contrast.name: _effect(estimate, error, degrees[0], contrast.reference, ratios=not plan.task.quadratic)
        if known and error
        else None
        for contrast, estimate, error, known in zip(own.contrasts, estimates, errors, turn.known, strict=True)
    }


def _rank(context: Fitting, party: str) -> Shared:
    def own() -> int:
        whitening: Whitening = context.own[party].input_map
        return int((whitening.basis.any(axis=0) | (whitening.offset != 0)).sum())

    return context.engine.input(party, own, (1,), bits=0, bound=context.plan.widths[party])


def _effect(estimate: float, error: float, degrees: float, reference: str | None, *, ratios: bool) -> dict[str, Any]:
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
