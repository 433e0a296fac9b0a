"""The largest of shared values, without opening where it stands."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from colonnade_common.arrays import Indices
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import floors_of, negative
from colonnade_common.numeric.products import Masked, masked, number, switch
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

# A group of f takes (f − 1) / 2 comparisons a value. While those are few, larger groups save rounds.
_CHEAP_COMPARISONS = 8192
_GROUPS = 3, 48


async def arg_max(x: Shared) -> tuple[Bits, Shared]:
    """Return one-hot bits for the largest value along the last axis, and that value. Ties go to the lower index."""
    tournament = await _Tournament.play(x)
    return await x.engine.together(tournament.winner(), tournament.value())


async def largest(x: Shared) -> Shared:
    return await (await _Tournament.play(x)).value()


async def place_of_largest(x: Shared) -> Bits:
    return await (await _Tournament.play(x)).winner()


@dataclass(frozen=True)
class _Tournament:
    """Values meet in groups, within which all pairs are compared."""

    x: Shared
    wins: list[Bits]  # for each stage, whether the best of each value's group won there
    final: tuple[Bits, Masked] | None

    @classmethod
    async def play(cls, x: Shared) -> Self:
        count = x.shape[-1]
        best, places, wins, stage = x.reshape(-1, count), np.arange(count), [], None
        while count > 1:
            best = (await _best(*stage)).reshape(-1, count) if stage else best
            most = min(max(1 + 2 * _CHEAP_COMPARISONS // best.share.size, _GROUPS[0]), _GROUPS[1])
            groups = -(-count // most)
            size = -(-count // groups)
            # The last value fills up its group, and loses to itself.
            stage = await _play(best[:, np.minimum(np.arange(groups * size), count - 1)].reshape(-1, size))
            wins.append(stage[0].reshape(-1, groups * size)[:, places])
            count, places = groups, places // size
        return cls(x, wins, stage)

    async def winner(self) -> Bits:
        if not self.wins:
            return self.x.engine.constant_bits(np.ones(self.x.shape))
        return (await all_of(stack(self.wins, -1))).reshape(*self.x.shape)

    async def value(self) -> Shared:
        return (await _best(*self.final) if self.final else self.x).reshape(*self.x.shape[:-1] or [1])


@cache
def _pairings(size: int) -> tuple[Indices, Indices, Indices]:
    """Return all pairs, and each value's matches among them, seen from the earlier side and then from the later."""
    first, second = np.triu_indices(size, 1)
    return first, second, np.argsort(np.concatenate([first, second]), kind="stable").reshape(size, size - 1)


async def _play(groups: Shared) -> tuple[Bits, Masked]:
    (first, second, matches), values = _pairings(groups.shape[1]), await masked(groups)
    later_wins = await negative(values[:, first] - values[:, second])
    return await all_of(concatenate([~later_wins, later_wins], 1)[:, matches]), values


async def _best(won: Bits, values: Masked) -> Shared:
    return (
        (await (await switch(won, values.value.ring)).times(values))
        .sum(1)
        .within(values.value.bound, because="a group has one winner")
    )


async def median(x: Shared) -> Shared:
    """Return the median of each row, which has a few values, and an odd number of them."""
    (first, second, matches), values = _pairings(x.shape[1]), await masked(x)
    later_wins = await number(await negative(values[:, first] - values[:, second]))
    wins = concatenate([1 - later_wins, later_wins], 1)[:, matches].sum(2)
    _, middle = await floors_of(wins, [], x.ring, ranges=[(x.shape[1] // 2, x.shape[1] // 2 + 1)])
    return (await middle[0].times(values)).sum(1).within(x.bound, because="one value is in the middle")


async def top(keys: Shared, count: int) -> Bits:
    """Mark the `count` largest of distinct whole `keys` ≥ 0, by finding the least of them a bit at a time."""
    threshold = keys.engine.zeros((1,))
    for bit in reversed(range(keys.width)):
        fewer = (await number(await negative(keys - threshold - 2.0**bit))).sum()
        threshold += (await number(await negative(fewer - (len(keys) - count + 1)))) * (1 << bit)
    return ~await negative(keys - threshold)
