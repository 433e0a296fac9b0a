"""What a Cox model says beside its effects: whether they drift with time, and the baseline survival."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.models.linear.cox import Cox, CoxPoint
from colonnade_common.models.linear.objective import Point
from colonnade_common.models.linear.spec import FIT
from colonnade_common.models.plan import MAX_ROWS, FitPlan
from colonnade_common.models.spec import STOP
from colonnade_common.models.term_tests import LOG_BITS
from colonnade_common.numeric.comparisons import clamp, negative
from colonnade_common.numeric.functions import log, reciprocal
from colonnade_common.numeric.grids import Steps
from colonnade_common.numeric.products import both, masked, matmul, number, where
from colonnade_common.numeric.ranking import largest
from colonnade_common.numeric.room import dot_product, matrix_product, product
from colonnade_common.numeric.shuffles import Groups
from colonnade_common.shares.disclosure import RARE_ROWS, Shown
from colonnade_common.shares.values import Shared, stack
from colonnade_common.tasks.follow_up import FollowUp
from colonnade_common.tasks.people import as_people

_BITS, _HAZARD_BITS, _PEOPLE_BITS = 22, 32, 16
_LOG_HAZARDS = Steps(-31, 32, per_unit=512)  # the lowest stands for one that is suppressed


@dataclass(frozen=True)
class Drift:
    """Grambsch and Therneau's test, against the rank of each event's time.

    With g those ranks less their mean, u is the sum of g times the Schoenfeld residuals. Then Vu is tested as estimates
    are, with the covariance V Σg² / d for d events.
    """

    direction: Shared  # Vu
    log_factor: Shared  # of that covariance

    @classmethod
    async def of(cls, cox: Cox, point: Point, covariance: Shared) -> Self | None:
        """Return None where the test would be about a few people."""
        assert isinstance(point, CoxPoint)
        engine, seen, rows = covariance.engine, cox.events.seen, len(cox.inputs)
        by_time, count = await Groups.of(engine, lambda: cox.sets.follow_up().times, rows), seen.number().sum()
        if not await _are_spread(cox, by_time):
            return None
        ranks, share = await engine.together(by_time.ranks(seen.number()), reciprocal(count, least=1, bits=_BITS))
        centred = await seen.times(ranks - count.scaled(-1))
        times = await masked(
            await product(centred, share, bits=_BITS, within=0.51, because="no rank is above the count")
        )
        own, expected, squares = await engine.together(
            product(cox.events.weights, times, bits=_BITS),
            point.at_risk.portions(times, most=0.51 * rows),
            dot_product(times.T, times.T, bits=_BITS),
        )
        logs = await engine.each(log(value, least=2.0**-8, bits=LOG_BITS) for value in (squares, count))
        direction = await matrix_product(covariance, await cox.slope(own - expected), bits=34, clamped=True)
        return cls(direction, logs[0] - logs[1])


def _people(cox: Cox) -> Indices:
    """At the server: each row's person, in the order of the risk sets."""
    labels = cox.context.server_labels
    order = FollowUp.of(labels.taught.train).order()
    return order if labels.people is None else labels.people[order]


def _counted(cox: Cox) -> Shared:
    chosen = cox.events.chosen
    return chosen.number() if chosen else cox.context.engine.constant(np.ones((len(cox.inputs), 1)))


async def _are_spread(cox: Cox, by_time: Groups) -> bool:
    """Publish whether many people have the event at other times than the commonest.

    The residuals add up to 0, so u is a sum over those people alone. One who is alone at risk has no residual.
    """
    context, engine, people = cox.context, cox.context.engine, cache(partial(_people, cox))

    def rare_rows(party: str) -> int:
        marking = context.own[party].marking
        assert marking is not None
        return min(max(marking.rare_rows, RARE_ROWS), MAX_ROWS)

    def shares() -> Floats:
        return as_people(cox.sets.follow_up().events[None], people()).T

    asked = [
        engine.input(party, partial(rare_rows, party), (1,), bits=0, bound=MAX_ROWS) for party in context.plan.marks
    ]
    events = await cox.events.seen.times(engine.input(SERVER, shares, (len(cox.inputs), 1), bits=_PEOPLE_BITS, bound=1))
    if context.plan.staggered:
        events = await where(await negative(1.01 - await cox.sets.crowds(_counted(cox), people)), events)
    few = await negative(events.sum() - await by_time.totals(events) - await largest(stack(asked, 1)) + 0.01)
    return await engine.decide(await negative((await number(few)).sum() - 1), what=STOP)


def baseline_shown(plan: FitPlan) -> Shown:
    return Shown(SERVER, FIT.on(_LOG_HAZARDS), plan.baseline[0] * plan.baseline[1])


async def open_baseline(cox: Cox, point: Point, rare_rows: Shared) -> dict[str, Any]:
    """Return Breslow's estimate for a row of means, at the server, in each stratum and at each chosen time.

    A time is suppressed if few are then at risk, or few have had the event since the time before. So it is after
    an event at which few had entered, since their hazards would make up most of the sum.
    """
    assert isinstance(point, CoxPoint)
    context, engine, (strata, count) = cox.context, cox.context.engine, cox.context.plan.baseline
    shape, events = (strata * count, len(cox.inputs)), cox.events

    @cache
    def marks() -> tuple[Mask, Mask, Mask]:
        own, times = cox.sets.follow_up(), np.array(context.server_labels.times)
        until = own.times <= times[:, None]
        since = until & (own.times > np.append(-1, times[:-1])[:, None])
        members = (own.strata == np.arange(strata)[:, None])[:, None]
        first, second, third = ((members & part).reshape(shape) for part in (until, since, own.at_risk(times)))
        return first, second & own.events, third

    async def many(which: int, rows: Shared) -> Any:
        def weights() -> Floats:
            return as_people(marks()[which], _people(cox))

        people = await matmul(engine.input(SERVER, weights, shape, bits=_PEOPLE_BITS, bound=1), rows)
        return ~await negative(people[:, 0] - rare_rows + 0.01)

    everyone = _counted(cox)
    shown = await both(*await engine.together(many(1, everyone), many(2, everyone)))
    until = await masked(engine.input(SERVER, lambda: marks()[0], shape, bits=0, bound=1))
    if context.plan.staggered:
        crowds = await cox.sets.crowds(everyone, partial(_people, cox))
        thin = await where(await negative(crowds - rare_rows + 0.01), events.seen.number())
        shown = await both(shown, await negative((await matmul(until, thin))[:, 0] - 1))
    hazards = await (await cox.breslow(point)).portions_at_zero(until, bits=_HAZARD_BITS)
    logs = await log(hazards, least=2.0**-_HAZARD_BITS, bits=LOG_BITS) - point.shift
    lowest = _LOG_HAZARDS.low
    kept = await where(shown, await clamp(logs, lowest + 1, _LOG_HAZARDS.high) - lowest) + lowest
    if (opened := await engine.open(kept, to=SERVER, what=FIT.on(_LOG_HAZARDS))) is None:
        return {}
    labels = context.server_labels
    places = [({"stratum": name} if name else {}) | {"time": t} for name in labels.strata or [""] for t in labels.times]
    figures = np.where(opened == lowest, None, [np.exp(opened), np.exp(-np.exp(opened))]).T.tolist()  # type: ignore[call-overload]
    keys = "cumulative_hazard", "survival"
    return {
        "baseline_survival": [at | dict(zip(keys, own, strict=True)) for at, own in zip(places, figures, strict=True)]
    }
