"""Each party bins its own columns. It puts into the model whether each row goes left at each candidate split."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Mask, blocks
from colonnade_common.models.trees.bins import Binned, Bins, Splits
from colonnade_common.privacy.keys import KEY_BYTES
from colonnade_common.privacy.randomness import uniform_from
from colonnade_common.privacy.response import respond
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.storage.state import State

NO_SPLIT = -1  # in place of a column: every row goes left. It is the server's first candidate.
_BLOCK_CELLS = 1 << 20
_FEWEST_SHARE, _MOST_SLOTS = 3, 256  # a cohort at one end of a column has at least a third of `bins` to itself


@dataclass(frozen=True)
class Candidates:
    bins: Bins
    splits: Splits
    epsilon: float | None = None
    key: str = ""  # of the randomised response
    ranks: tuple[int, int] = 0, 0  # the last splits are this many runs, each of this many rising cuts of one column
    directions: Sequence[int] = ()  # of each column, as its owner's `monotone` has them

    @classmethod
    def fit(cls, train: Floats, *, most: int, epsilon: float | None, at_server: bool, crowd: float = 1) -> Self:
        """A cohort may lie in a corner of a table that is `crowd` times as long, so such a table gets finer bins."""
        slots = min(1 << ceil_log2(max(most * crowd / _FEWEST_SHARE, 1)), _MOST_SLOTS)
        # Randomised response over more bins would say less.
        fine = slots - 1 if slots > most + 1 and crowd > _FEWEST_SHARE and not epsilon else 0
        bins = Bins.fit(train, most, fine=fine)
        splits, ranked = bins.layout.splits(), np.flatnonzero(bins.layout.counts - bins.layout.missing > most)
        runs = [_run(int(column), left, slots) for column in ranked for left in range(1 + bins.layout.missing[column])]
        splits = np.vstack([splits[~np.isin(splits[:, 0], ranked)], *runs])
        if at_server:
            splits = np.vstack([np.array([NO_SPLIT, 0, 0], np.int32), splits])
        return cls(
            bins, splits, epsilon, secrets.token_hex(KEY_BYTES) if epsilon else "", (len(runs), slots * bool(runs))
        )

    def ranks_of(self, binned: Binned) -> Binned:
        """Return rows × runs. A row goes left at just those cuts of a run whose number is above its rank."""
        count, slots = self.ranks
        columns, _, missing_left = self.splits[self.width - count * slots + 1 :: slots].T
        ranks: Binned = ((binned[:, columns] + missing_left) % self.bins.layout.counts[columns]).astype(np.uint8)
        return ranks

    @property
    def width(self) -> int:
        return len(self.splits)

    @property
    def is_constrained(self) -> bool:
        return any(self.directions)

    def orders(self) -> Mask:
        """Return (rising, falling) × candidates: whether the right side must score no lower, or no higher."""
        if not self.is_constrained:
            return np.zeros((2, self.width), np.bool_)
        (columns, firsts, _), layout = self.splits.T, self.bins.layout
        # A split between the missing cells and all others orders no two values.
        parts_values = (columns != NO_SPLIT) & ~(layout.missing[columns] & (firsts == layout.counts[columns] - 1))
        return np.asarray((np.array(self.directions)[columns] == np.array([[1], [-1]])) & parts_values)

    def apply(self, features: Floats, ids: Iterable[str]) -> Binned:
        binned, names = self.bins.assign(features), iter(ids)
        if self.epsilon is None:
            return binned
        # A row's draw is a keyed hash of its ID and its bins, so asking again gets the same answer.
        key, width = bytes.fromhex(self.key), binned.shape[1]
        for block in blocks(len(binned), _BLOCK_CELLS // max(width, 1)):
            rows = zip(binned[block], islice(names, block.stop - block.start), strict=True)
            digests = (hashlib.shake_256(key + row.tobytes() + name.encode()).digest(8 * width) for row, name in rows)
            draws = uniform_from(b"".join(digests)).reshape(binned[block].shape)
            binned[block] = respond(binned[block], self.bins.layout.counts, draws, epsilon=self.epsilon)
        return binned

    def goes_left(self, binned: Binned) -> Mask:
        """Return rows × candidates."""
        if not binned.shape[1]:
            return np.ones((len(binned), self.width), np.bool_)
        columns, firsts, missing_left = self.splits.T
        cells = binned.take(columns, axis=1)
        left: Mask = cells < np.where(columns == NO_SPLIT, 256, firsts).astype(np.uint16)
        if missing_left.any():
            left |= cells == np.where(missing_left, self.bins.layout.counts[columns] - 1, 256).astype(np.uint16)
        return left

    def typical(self) -> Binned:
        """Return a row of the training rows' medians."""
        return self.bins.medians.astype(np.uint8)[None]

    def state(self) -> State:
        return {
            "bins": self.bins.state(),
            "splits": self.splits,
            "epsilon": self.epsilon,
            "key": self.key,
            "ranks": list(self.ranks),
            "directions": list(self.directions),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            Bins.from_state(state["bins"]),
            state["splits"],
            state["epsilon"],
            state["key"],
            tuple(state.get("ranks", (0, 0))),
            state.get("directions", ()),
        )


def _run(column: int, missing_left: int, slots: int) -> Splits:
    """No row goes left at the first cut. Missing cells rank last, or with `missing_left` first."""
    numbers = np.arange(slots)
    return np.column_stack(
        [np.full(slots, column), (numbers - missing_left).clip(0), missing_left * (numbers > 0)]
    ).astype(np.int32)
