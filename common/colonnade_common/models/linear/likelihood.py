"""The log-likelihood of a fit without a penalty or weights, and Akaike's criterion."""

import math
from functools import cache

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.models.linear.cases import Cases
from colonnade_common.models.linear.limits import DENSE_UNKNOWNS, Limits
from colonnade_common.models.linear.spec import FIT
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.term_tests import LOG_BITS
from colonnade_common.numeric.functions import log
from colonnade_common.numeric.products import matmul
from colonnade_common.numeric.room import bits_left, product
from colonnade_common.shares.disclosure import Shown
from colonnade_common.shares.grid import Whole
from colonnade_common.shares.values import Shared

_BITS, _MOST = 16, 2.0**24
_PARAMETERS = FIT.on(Whole(-2, 2 * DENSE_UNKNOWNS - 3))


def has_likelihood(plan: FitPlan) -> bool:
    wanted = Limits.of(plan).has_effects and SERVER in plan.shown and bool(plan.marks)
    return wanted and plan.task.has_likelihood and plan.weight_bound is None


def likelihood_shown(plan: FitPlan) -> list[Shown]:
    return [Shown(SERVER, what, has_likelihood(plan)) for what in (FIT, _PARAMETERS)]


async def open_likelihood(cases: Cases, loss: Shared, log_square: Shared | None, rank: Shared) -> dict[str, float]:
    """`log_square` is that of the residuals in least squares, summed and over N."""
    context, engine, plan = cases.context, cases.context.engine, cases.context.plan
    chosen = cases.chosen or engine.constant(np.ones((plan.train, 1)))

    @cache
    def terms() -> tuple[float, Floats]:
        return plan.task.likelihood(context.server_labels.true.train, context.server_labels.coding)

    if log_square and plan.task.quadratic:

        def constant() -> float:
            unit = context.server_labels.coding.unit
            return 1 + math.log(2 * math.pi * 2.0 ** Limits.of(plan).rows_power) + 2 * math.log(unit)

        each = log_square - await log(chosen.sum(), least=1, bits=LOG_BITS)
        each += engine.input(SERVER, constant, (1,), bits=LOG_BITS, bound=2048)
        value = -(await product(chosen.sum(), each, bits=_BITS)).scaled(-1)
    else:
        bits = min(_BITS, bits_left(4 * _MOST * plan.train))
        constants = engine.input(
            SERVER, lambda: terms()[1].clip(-_MOST, _MOST), (1, plan.train), bits=bits, bound=_MOST
        )
        factor = engine.input(SERVER, lambda: min(terms()[0], _MOST), (1,), bits=24, bound=_MOST)
        lost = await product(loss.scaled(-plan.loss_power), factor, bits=bits, clamped=True)
        value = (await matmul(constants, chosen))[0] - lost
    found, parameters = await engine.together(
        engine.open(value, to=SERVER, what=FIT), engine.open(rank, to=SERVER, what=_PARAMETERS)
    )
    if found is None or parameters is None or max(terms()[0], np.abs(terms()[1]).max()) > _MOST or abs(found[0]) > 1e9:
        return {}
    return {"log_likelihood": float(found[0]), "aic": float(2 * (parameters[0] - found[0]))}
