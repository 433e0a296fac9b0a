"""Each party bins its own columns. It puts into the model whether each row goes left at each candidate split."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Mask, blocks
from colonnade_common.models.trees.bins import Binned, Bins, Splits
from colonnade_common.privacy.keys import KEY_BYTES
from colonnade_common.privacy.randomness import uniform_from
from colonnade_common.privacy.response import respond
from colonnade_common.storage.state import State

NO_SPLIT = -1  # in place of a column: every row goes left. It is the server's first candidate.
_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True)
class Candidates:
    bins: Bins
    splits: Splits
    epsilon: float | None = None
    key: str = ""  # of the randomised response

    @classmethod
    def fit(cls, train: Floats, *, most: int, epsilon: float | None, at_server: bool) -> Self:
        bins = Bins.fit(train, most)
        splits = bins.layout.splits()
        if at_server:
            splits = np.vstack([np.array([NO_SPLIT, 0, 0], np.int32), splits])
        return cls(bins, splits, epsilon, secrets.token_hex(KEY_BYTES) if epsilon else "")

    @property
    def width(self) -> int:
        return len(self.splits)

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
        return {"bins": self.bins.state(), "splits": self.splits, "epsilon": self.epsilon, "key": self.key}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Bins.from_state(state["bins"]), state["splits"], state["epsilon"], state["key"])
