"""The largest of shared values, without opening where it stands."""

from functools import cache

import numpy as np

from colonnade_common.arrays import Indices
from colonnade_common.shares.borrows import all_of
from colonnade_common.shares.comparisons import negative
from colonnade_common.shares.products import masked, number, switch
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

# A group of f takes (f − 1) / 2 comparisons a value. While those are few, larger groups save rounds.
_CHEAP_COMPARISONS = 4096
_GROUPS = 3, 17


async def arg_max(x: Shared, *, wanted: bool = True) -> tuple[Bits, Shared]:
    """Return one-hot bits for the largest value along the last axis, and that value. Ties go to the lower index.

    It is a tournament of groups, within which all pairs are compared. Unless the bits are `wanted`, they are zeros.
    """
    engine, (*leading, count) = x.engine, x.shape
    best, places = x.reshape(-1, count), np.arange(count)
    wins = []
    while (left := best.shape[1]) > 1:
        most = int(np.clip(1 + 2 * _CHEAP_COMPARISONS // best.share.size, *_GROUPS))
        groups = -(-left // most)
        size = -(-left // groups)
        # The last value fills up its group, and loses to itself.
        contestants = best[:, np.minimum(np.arange(groups * size), left - 1)].reshape(-1, size)
        won, best = await _play(contestants)
        wins.append(won.reshape(-1, groups * size)[:, places])
        best, places = best.reshape(-1, groups), places // size
    hot = engine.constant_bits(np.full(x.shape, wanted))
    if wins and wanted:
        hot = (await all_of(stack(wins, -1))).reshape(*x.shape)
    return hot, best.reshape(*leading or [1])


@cache
def _pairings(size: int) -> tuple[Indices, Indices, Indices]:
    """Return all pairs, and each value's matches among them, seen from the earlier side and then from the later."""
    first, second = np.triu_indices(size, 1)
    return first, second, np.argsort(np.concatenate([first, second]), kind="stable").reshape(size, size - 1)


async def _play(groups: Shared) -> tuple[Bits, Shared]:
    (first, second, matches), values = _pairings(groups.shape[1]), await masked(groups)
    later_wins = await negative(values[:, first] - values[:, second])
    won = await all_of(concatenate([~later_wins, later_wins], 1)[:, matches])
    best = (await (await switch(won, groups.ring)).times(values)).sum(1)
    return won, best.within(groups.bound)


async def top(keys: Shared, count: int) -> Bits:
    """Mark the `count` largest of distinct whole `keys` ≥ 0, by finding the least of them a bit at a time."""
    threshold = keys.engine.zeros((1,))
    for bit in reversed(range(keys.width)):
        fewer = (await number(await negative(keys - threshold - 2.0**bit))).sum()
        threshold += (await number(await negative(fewer - (len(keys) - count + 1)))) * (1 << bit)
    return ~await negative(keys - threshold)
