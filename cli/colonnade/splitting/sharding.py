"""Dividing columns into balanced shards, with quasi-identifiers and sensitive columns kept apart."""

from collections.abc import Iterable

import numpy as np

from colonnade.splitting.information import Information
from colonnade_common.arrays import Indices, Mask

ORDINARY, QUASI_IDENTIFIER, SENSITIVE = range(3)


class Shards:
    """Shards being filled. Following `accepting` always ends with every column placed and no shard empty.

    The first shards form the side that may hold quasi-identifiers and the rest the side that may hold sensitive
    columns. Each side has a fixed number of columns, and the sizes of its shards differ by one at most.
    """

    def __init__(self, kinds: Indices, count: int) -> None:
        self.kinds = kinds
        self.members: list[list[int]] = [[] for _ in range(count)]
        self.sizes = np.zeros(count, int)
        _, quasi, sensitive = np.bincount(kinds, minlength=3).tolist()
        self._apart = bool(quasi and sensitive)
        first_shards, first_columns = (
            _first_side(len(kinds), quasi, sensitive, count) if self._apart else (count, len(kinds))
        )
        self._side = (np.arange(count) >= first_shards).astype(int)
        totals = np.array([first_columns, len(kinds) - first_columns])
        self._least, self._extra = np.divmod(totals, np.maximum([first_shards, count - first_shards], 1))
        self._ordinary_room = totals - [quasi, sensitive]

    def accepting(self) -> Mask:
        """Return kinds × shards: where a column of each kind may go now."""
        room = self.sizes < (self._least + (self._extra > 0))[self._side]
        if not self._apart:
            return np.array([room] * 3)
        ordinary = self._ordinary_room[self._side] > 0
        return np.array([room & ordinary, room & (self._side == 0), room & (self._side == 1)])

    def place(self, column: int, shard: int) -> None:
        side = self._side[shard]
        self.members[shard].append(column)
        self.sizes[shard] += 1
        self._extra[side] -= self.sizes[shard] > self._least[side]
        self._ordinary_room[side] -= self.kinds[column] == ORDINARY


def _first_side(columns: int, quasi: int, sensitive: int, count: int) -> tuple[int, int]:
    """Return the shards and columns of the quasi-identifiers' side that give the most even sizes."""

    def unevenness(side: tuple[int, int]) -> tuple[bool, int, float]:
        shards, size = side
        means = size / shards, (columns - size) / (count - shards)
        spread = int(np.ceil(max(means)) - np.floor(min(means)))
        return min(means) < 1, spread, abs(shards / count - quasi / (quasi + sensitive))

    sizes = ((shards, -(-columns * shards // count)) for shards in range(1, count))
    return min(((shards, min(max(size, quasi), columns - sensitive)) for shards, size in sizes), key=unevenness)


def deal_in_order(order: Iterable[int], kinds: Indices, count: int) -> list[list[int]]:
    """Give each column in turn to the first shard that may take it."""
    shards = Shards(kinds, count)
    for column in order:
        shards.place(column, int(shards.accepting()[kinds[column]].argmax()))
    return shards.members


def deal_by_score(columns: Indices, target: Indices, kinds: Indices, count: int) -> list[list[int]]:
    """Shard `columns` (columns × rows of codes) so that each shard says much about `target` and repeats little.

    The most informative columns seed the shards. Then the best pair of column and open shard is joined, by
    (1 − |shard| / columns assigned) × (I(column; target) − mean I(column; the shard's columns)).
    Shards close when full, because the score turns negative and would then favour the largest.
    """
    if count == 1:
        return [list(range(len(columns)))]
    shards = Shards(kinds, count)
    information = Information(columns)
    free = np.arange(len(columns))
    relevance = information.shared_with(target, free)
    redundancy = np.zeros((len(columns), count))
    while len(free):
        allowed = shards.accepting()[kinds[free]]
        if shards.sizes.all():
            scores = (1 - shards.sizes / shards.sizes.sum()) * (relevance[free, None] - redundancy[free] / shards.sizes)
        else:
            allowed &= shards.sizes == 0
            scores = relevance[free, None]
        # Rounding lets ties go to the first column on every machine.
        best, shard = divmod(int(np.where(allowed, scores.round(12), -np.inf).argmax()), count)
        column, free = int(free[best]), np.delete(free, best)
        shards.place(column, shard)
        redundancy[free, shard] += information.shared_with(columns[column], free)
    return shards.members
