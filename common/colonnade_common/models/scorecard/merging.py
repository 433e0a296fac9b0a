"""Merging each column's fine bins into a few, on shares. It opens nothing.

A column starts as one bin. Each step makes the cut that adds most to its information value, among those that leave
enough rows on both sides and keep the odds in order. That is done for rising odds and for falling ones, and the better
stays. Arrays by class have the good rows first, and then the bad.
"""

from dataclasses import dataclass

import numpy as np

from colonnade_common.config.constraints import FINE_BINS
from colonnade_common.data.fine_bins import MISSING
from colonnade_common.models.tabulation import ODDS_REACH, log_odds
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.lookups import one_hot
from colonnade_common.numeric.products import both, dot, masked, multiply, number, switch, where
from colonnade_common.numeric.ranking import arg_max
from colonnade_common.shares.ring import WIDE, ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

_LEAST_GAIN = 3.84  # a gain is about a χ² with one degree of freedom, so this is its 5% level
_HOT = 1 << ceil_log2(FINE_BINS + 1)
_WORTH_BITS = 8
_ENDS = np.arange(FINE_BINS + 1)  # of the fine bins. A span runs from one end to a later one.
_IS_SPAN = _ENDS[:, None] < _ENDS
_IS_INSIDE = (_ENDS[:, None, None] < _ENDS) & (_ENDS[:, None] > _ENDS)  # from, to, and the end that lies between
_ROWS, _ONE = "it counts rows", "one is picked"


@dataclass(frozen=True)
class Wishes:
    """What each column's owner puts in."""

    is_category: Bits
    is_free: Bits  # its odds need no order
    direction: Shared  # 1 if they must rise, -1 if they must fall, and otherwise 0
    middle: Shared  # columns × fine bins, one-hot
    rare_rows: Shared


@dataclass(frozen=True)
class Rules:
    bins: int
    least_rows: float
    bad_rates: Shared  # of the rows that each column's owner holds


async def merged(counts: Shared, people: Shared, wishes: Wishes, rules: Rules) -> Shared:
    """Return the merged bin of each fine one, from the rows and the people that each class has there.

    The last fine bin has the missing cells. They are in the merged bin `rules.bins` if there are enough of them.
    """
    tallies = stack([counts, people])
    present, missing = tallies[..., :MISSING], tallies[..., MISSING]
    sizes = concatenate([present[1].sum(2), missing[1]]).within(people.bound, because=_ROWS)
    is_apart = await all_of(~(await negative(sizes - wishes.rare_rows)).T)
    joining = await multiply((await where(~is_apart, missing))[..., None], wishes.middle)
    present = (present + joining).within(tallies.bound, because=_ROWS)

    places = await masked(await _places(present, wishes))
    in_order = (await dot(present[..., None], places, 3)).within(tallies.bound, because=_ROWS)
    spans, ends = await in_order.engine.together(_spans(in_order, wishes, rules), _ends(in_order[1].sum(0), wishes))
    cuts = await _cuts(spans, ends, wishes, rules)
    by_place = (await number(cuts[:, :-1] & (_ENDS[:-1] > 0))).cumsum(1)
    groups = (await dot(places, by_place[:, None], 2)).within(rules.bins, because=_ONE)
    middle = (await dot(groups, wishes.middle, 1)).within(rules.bins, because=_ONE)
    last = (middle + await where(is_apart, rules.bins - middle)).within(rules.bins, because=_ONE)
    return concatenate([groups, last[:, None]], 1)


async def _places(present: Shared, wishes: Wishes) -> Shared:
    """Return columns × bins × places, one-hot. Numbers keep their order, and levels stand by their odds.

    A level of few people stands with the average, since its own place would tell their labels.
    """
    counts, people = present[0], present[1]
    few = await negative(people.sum(0) - wishes.rare_rows[:, None])
    counts = counts + await where(few, counts.sum(2, keepdims=True) - counts)
    odds = await where(wishes.is_category[:, None], await log_odds(counts.within(present.bound, because=_ROWS)))
    keys = await masked(odds.words * _HOT + np.arange(FINE_BINS))
    ranks = (await number(await negative(keys[:, None] - keys[:, :, None]))).sum(2)
    return (await one_hot(ranks, _HOT, WIDE))[..., :FINE_BINS]


async def _spans(in_order: Shared, wishes: Wishes, rules: Rules) -> Shared:
    """Return (worth, level, level from the top) × (rising, falling) × columns × from × to.

    A span's worth is its bad rows beyond those expected, times its log odds. Summed over the bins, that is the
    information value times a constant. A span of too few rows is worth less than any cut could gain.
    """
    engine, (first, last), rows = in_order.engine, np.nonzero(_IS_SPAN), in_order.bound
    running = concatenate([engine.zeros((*in_order.shape[:3], 1)), in_order], 3).cumsum(3).within(rows, because=_ROWS)
    counts, people = (
        (own[..., last] - own[..., first]).within(rows, because=_ROWS) for own in (running[0], running[1])
    )
    excess = await rounded(running[0, 1] - await multiply(running[0].sum(0), rules.bad_rates[:, None]), _WORTH_BITS)
    shortfalls = concatenate([people - wishes.rare_rows[:, None], counts.sum(0, keepdims=True) - rules.least_rows])
    odds, short = await engine.together(log_odds(counts), negative(shortfalls))
    surplus = (excess[:, last] - excess[:, first]).within(rows + 1, because=_ROWS)
    worth = await rounded(await multiply(surplus, odds), _WORTH_BITS)
    worth = await where(await all_of(~short.transpose(1, 2, 0)), worth + 4 * worth.bound) - 4 * worth.bound
    levels = stack([odds + (ODDS_REACH + 1), ODDS_REACH + 1 - odds])
    tables = stack([stack([worth, worth]).words, levels.words, levels[::-1].words])
    return tables[..., np.maximum(np.cumsum(_IS_SPAN).reshape(_IS_SPAN.shape) - 1, 0)]


async def _ends(people: Shared, wishes: Wishes) -> Bits:
    """Return columns × ends: where a cut may be. Those are `rare_rows` people apart.

    Otherwise a fine bin of one person would go to the side that suits their label, and its owner would see which.
    """
    since, ends = people[:, 0], [people.engine.constant_bits(np.zeros(len(people)))]
    for place in range(1, FINE_BINS):
        ends.append(~(few := await negative(since - wishes.rare_rows)))
        since = (await where(few, since) + people[:, place]).within(people.bound, because=_ROWS)
    return stack([*ends, ends[0]], 1)


async def _cuts(spans: Shared, ends: Bits, wishes: Wishes, rules: Rules) -> Bits:
    """Return columns × ends: where the merged bins meet, and the two outer ends."""
    engine, shape, tables = spans.engine, spans.shape[1:4], await masked(spans)
    cuts = engine.constant_bits(np.broadcast_to(_ENDS % FINE_BINS == 0, shape))
    uncut = engine.constant_bits(np.broadcast_to(_IS_SPAN, spans.shape[1:]))  # no cut lies within the span
    gained, least = engine.zeros(shape[:2]), round(_LEAST_GAIN * 2**_WORTH_BITS)
    for _ in range(rules.bins - 1):
        starts, stops = await engine.each(
            map(switch, await engine.together(both(cuts[..., None], uncut), both(cuts[..., None, :], uncut)))
        )
        # What a cut at each end would leave on its two sides. At a cut that is made, these are the bins there.
        left, right = _picked(await starts.times(tables), 3), _picked(await stops.times(tables), 4)
        earlier, later = await engine.together(
            starts.times(stack([right[0], left[1]])[..., None]), stops.times(right[2][..., None, :])
        )
        whole, before, after = _picked(earlier[0], 2), _picked(earlier[1], 2), _picked(later, 3)
        falls = ~await negative(stack([before - left[1], left[1] - right[1], after - right[2]], -1))
        in_order = ~await both(~await all_of(~falls), ~wishes.is_free[:, None])
        allowed = await all_of(stack([in_order, ~cuts, ends.broadcast(*shape)], -1))
        # The first end is a cut already, and stands for making none.
        hot, gain = await arg_max(await where(allowed, left[0] + right[0] - whole - least))
        hot, gained = hot & (_ENDS > 0), gained + gain
        cuts, uncut = cuts ^ hot, await both(uncut, ~(hot[..., None, None, :] & _IS_INSIDE).parity(-1))
    falling = await negative(gained[0] - gained[1] + wishes.direction * (1 << gained.width + 1))
    return cuts[0] ^ await both(falling[:, None], cuts[0] ^ cuts[1])


def _picked(values: Shared, axis: int) -> Shared:
    return values.sum(axis).within(values.bound, because=_ONE)
