"""Kaplan-Meier curves and the log-rank test, for groups that nobody knows.

Taken one by one, tied events give the same product as all at once. With Y at risk at an event and r = 1 / (2Y − 1), its
term of −log S is about 2r, and that of Greenwood's variance about 4r². Where few are at risk, a table has the rest.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context
from colonnade_common.models.risk_sets import RiskSets
from colonnade_common.models.spec import SURVIVAL_CURVES
from colonnade_common.models.term_tests import BITS, TermTests, wald
from colonnade_common.numeric.comparisons import below, negative, rounded
from colonnade_common.numeric.functions import reciprocal
from colonnade_common.numeric.grids import Digits, Steps
from colonnade_common.numeric.products import Switch, both, masked, matmul, number, switch, where
from colonnade_common.numeric.room import bits_left, matrix_product, product
from colonnade_common.programs.describe.groups import Members
from colonnade_common.programs.figures import Figures, Marks
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.grid import BIT, Whole
from colonnade_common.shares.values import Bits, Shared, concatenate, stack
from colonnade_common.tasks.follow_up import FollowUp
from colonnade_common.tasks.people import as_people

_HAZARDS = SURVIVAL_CURVES.on(Digits(most=32, octaves=15, significant=11, signed=False))
_VARIANCES = SURVIVAL_CURVES.on(Digits(most=4, octaves=31, significant=8, signed=False))
_LOG_RANK = SURVIVAL_CURVES.on(Steps(-31, 32, per_unit=512))  # of the statistic's logarithm, less `_LOG_SCALE`
_SCALE, _FEW, _SHARE_BITS, _PEOPLE_BITS = 8, 8, 24, 16
_LOG_SCALE = float(2 * _SCALE * Decimal(2).ln())
_POINT = "time", "survival", "low", "high", "at_risk"
_Z = 1.959963984540054
# With 1 to `_FEW` at risk, what each term has beyond its approximation. Nobody outlives the last one's event.
_RESTS = np.array(
    [(14, 0)]
    + [
        (float((Decimal(y) / (y - 1)).ln()) - 2 / (2 * y - 1), 1 / (y * (y - 1)) - 4 / (2 * y - 1) ** 2)
        for y in range(2, _FEW + 1)
    ]
)


def _kinds(plan: Figures[Any]) -> list[Opening]:
    return [_HAZARDS, _VARIANCES, SURVIVAL_CURVES.on(Whole(0, plan.train))]


def curves_shown(plan: Figures[Any], times: int, outputs: int) -> list[Shown]:
    tested = bool(times) and outputs > 1
    each = (Shown(SERVER, what, times * outputs) for what in _kinds(plan))
    return [*each, Shown(SERVER, SURVIVAL_CURVES.on(BIT), 2 * times + tested), Shown(SERVER, _LOG_RANK, tested)]


async def open_curves(context: Context[Figures[Any], Any, Marks], members: Members, count: int) -> Floats | None:
    """Return a row for each of `count` times: each group's −log S, their variances, the rows at risk, and the test."""
    engine, plan, rows = context.engine, context.plan, context.plan.train
    outputs = members.rows.shape[1]

    @cache
    def follow_up() -> FollowUp:
        return replace(FollowUp.of(context.server_labels.labels), strata=np.zeros(rows))

    sets = await RiskSets.of(engine, follow_up, rows, staggered=plan.staggered)
    groups, seen = await engine.together(sets.order(members.rows), switch(sets.events(rows)))
    events = await seen.times(groups)
    at_risk, (earlier, tied) = await engine.together(sets.members(groups), sets.tied(events))

    def until() -> Mask:
        return np.asarray(sets.follow_up().times <= np.array(context.server_labels.times)[:, None])

    def still() -> Mask:
        return sets.follow_up().at_risk(np.array(context.server_labels.times))

    def persons() -> Indices:
        return context.server_labels.people[follow_up().order()]

    def people(marks: Mask) -> Floats:
        return as_people(marks, persons())

    def given(values: Any, bits: int = 0, lines: int = count) -> Shared:
        return engine.input(SERVER, values, (lines, rows), bits=bits, bound=1)

    def event_people() -> Floats:
        return np.asarray(np.vstack([until(), np.ones(rows)]) * people(sets.follow_up().events[None]))

    counted, steady = groups, engine.constant_bits(np.ones((count, outputs)))
    if plan.staggered:
        # An event at which few have entered would make up most of a curve's fall, and so give their group.
        thin = await where(~await _are_many(members, await sets.crowds(groups, persons)), events)
        counted = (groups - thin).within(1, because="an event is in its group")
        steady = await negative(await matmul(given(until), thin) - 1)
    happened, present, sums, remaining = await engine.together(
        matmul(given(event_people, _PEOPLE_BITS, count + 1), counted),
        matmul(given(lambda: people(still()), _PEOPLE_BITS), groups),
        matmul(given(until), await _terms(at_risk - earlier, events)),
        matmul(given(still), groups),
    )
    sound = (await members.are_sound(members.subset.rare_rows))[:, 0]
    shown = await _shown(members, happened[:-1], await both(await _are_many(members, present), steady), sound)
    by_group = shown[:, np.arange(outputs).clip(max=1)]
    figures = sums[:, :outputs], sums[:, outputs:], remaining
    kept = await engine.each(where(by_group, own) for own in figures)
    opened = await engine.each(
        engine.open(own, to=SERVER, what=what) for own, what in zip(kept, _kinds(plan), strict=True)
    )
    marks, test = await engine.open(shown, to=SERVER, what=SURVIVAL_CURVES), np.nan
    if outputs > 1:
        enough = await both((await members.by_scope(await _are_many(members, happened[-1][:, None])))[1], sound[1:])
        statistic = await where(enough, await _log_rank(members, at_risk, events, tied[:, :1]))
        given_test, found = await engine.together(
            engine.open(enough, to=SERVER, what=SURVIVAL_CURVES), engine.open(statistic, to=SERVER, what=_LOG_RANK)
        )
        test = float(np.exp(found[0] + _LOG_SCALE)) if found is not None and given_test else np.nan
    if marks is None:
        return None
    known = np.where(marks[:, np.arange(outputs).clip(max=1)] > 0, 1, np.nan)
    return np.hstack([*(np.asarray(own) * known for own in opened), np.full((count, 1), test)])


async def _terms(at_risk: Shared, events: Shared) -> Shared:
    """Return each event's term of −log S in each group, and then of its variance."""
    engine, bits = events.engine, min(bits_left(16 * len(events)), 40)
    inverse, under, on = await engine.together(
        reciprocal(at_risk * 2 - 1, least=1, bits=22),
        below(at_risk, range(1, _FEW + 2)),
        switch(await negative(-events)),
    )
    ratios, under_each = await masked(await rounded(inverse, 30)), await number(under)
    hot = under_each[1:] - under_each[:-1]
    rests = [hot.times(column[:, None, None], bits).sum(0).within(16, because="one is picked") for column in _RESTS.T]
    hazards, variances = ratios.value * 2 + rests[0], (await product(ratios, ratios, bits=bits)) * 4 + rests[1]
    return concatenate(await engine.each(_only(on, own) for own in (hazards, variances)), 1)


async def _only(on: Switch, terms: Shared) -> Shared:
    return (await on.times(terms)).within(16.1, because="no term is larger than that of the last one at risk")


async def _are_many(members: Members, people: Shared) -> Bits:
    return ~await negative(people - members.subset.rare_rows + 0.01)


async def _shown(members: Members, events: Shared, crowded: Bits, sound: Bits) -> Bits:
    """Return times × scopes. A time must be `crowded`, and have many events since the last one that is shown."""
    engine, scopes = events.engine, np.arange(events.shape[1]).clip(max=1)
    last, shown = engine.zeros(events.shape[1:]), []
    for time in range(len(events)):
        fresh = (events[time] - last).within(events.bound, because="it counts some of the events")
        enough = await members.by_scope((await both(await _are_many(members, fresh), crowded[time]))[:, None])
        own = await both(enough[:, 0], sound)
        # The groups add up to an overall point, which under a condition the server does not have.
        shown.append(await both(own, own[:1]) if members.subset.rows else own)
        last += await where(shown[-1][scopes], fresh)
    return stack(shown)


async def _log_rank(members: Members, at_risk: Shared, events: Shared, tied: Shared) -> Shared:
    """Return the logarithm of its χ², over 4 to the power `_SCALE`. The first group that has anybody is left out."""
    engine, everyone, size = events.engine, at_risk[:, :1], events.shape[1] - 1
    inverses, seen = await engine.together(
        reciprocal(concatenate([everyone, everyone - 1], 1), least=1, bits=22), switch(await negative(-events[:, :1]))
    )
    inverses, why = await seen.times(inverses), "it is a share of those at risk"
    shares, factors = await engine.together(
        product(at_risk[:, 1:], inverses[:, :1], bits=_SHARE_BITS, within=1.01, because=why),
        product(everyone - tied, inverses[:, 1:], bits=_SHARE_BITS, within=1.01, because=why),
    )
    weighted = await product(shares, factors, bits=_SHARE_BITS)
    covariance = weighted.sum(0)[:, None] * np.eye(size) - await matrix_product(weighted.T, shares, bits=BITS - _SCALE)
    used = await number(~members.is_empty[1:])
    sound = await both(~members.is_empty[1:], await negative(1 - used.cumsum(0)))
    tests, excess = await TermTests.of(SERVER, lambda: np.zeros(size, np.intp), sound), (events[:, 1:] - shares).sum(0)
    return await tests.logs(covariance.scaled(-_SCALE), excess[:, None].scaled(-3 * _SCALE // 2), 1)


def presented(
    figures: Floats, times: Sequence[float], titles: Sequence[str], sizes: Sequence[int | None]
) -> dict[str, Any]:
    """Return the entry of a summary. `titles` and `sizes` are of all chosen rows, and then of each group."""
    hazards, variances, at_risk = np.split(figures[:, :-1], 3, axis=1)

    def points(group: int) -> list[dict[str, float]]:
        found = []
        for time, hazard, variance, count in zip(
            times, *(own[:, group] for own in (hazards, variances, at_risk)), strict=True
        ):
            if hazard > 0:
                # The band is symmetric in log(−log S), and so stays between 0 and 1.
                ends = np.exp(-hazard * np.exp(_Z * np.sqrt(variance) / hazard * np.array([0, 1, -1]))).tolist()
                found.append(dict(zip(_POINT, [time, *ends, int(count)], strict=True)))
        return found

    kept = [group for group, size in enumerate(sizes) if size]
    statistic, degrees = figures[0, -1], len(kept) - 2
    return {
        "times": list(times),
        "curves": [{"group": titles[group], "rows": sizes[group], "points": points(group)} for group in kept],
        "log_rank": {**wald(statistic, degrees), "df": degrees} if statistic > 0 and degrees > 0 else None,
    }
