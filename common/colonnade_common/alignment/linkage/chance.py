"""How often two different people in one table agree. These totals tell the helper what agreement is worth."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.alignment.linkage.scheme import EQUAL, MISSING, PATTERNS
from colonnade_common.arrays import Array


def subsets(fields: int) -> Array:
    """Return sets × fields. Set number s has field f if bit f of s is set."""
    return (np.arange(1 << fields)[:, None] >> np.arange(fields) & 1).astype(np.bool_)


@dataclass(frozen=True)
class Chance:
    """Each is a count of pairs of rows, so two tables' add up."""

    patterns: Array  # fields × patterns, among pairs drawn at random
    equal: Array  # for each set of fields: among all pairs, those that are equal in it
    present: Array  # and those that have it

    @staticmethod
    def size(fields: int) -> int:
        return fields * PATTERNS + (2 << fields)

    @classmethod
    def from_flat(cls, counts: Array, fields: int) -> Self:
        patterns, equal, present = np.split(counts, [fields * PATTERNS, fields * PATTERNS + (1 << fields)])
        return cls(patterns.reshape(fields, PATTERNS), equal, present)

    def flat(self) -> Array:
        return np.concatenate([self.patterns.ravel(), self.equal, self.present]).astype(np.float64)

    def shares(self) -> Array:
        """Return fields × patterns: the chance of each between strangers who both have the field."""
        alone = 1 << np.arange(len(self.patterns))
        equal = (self.equal[alone] + 0.5) / (self.present[alone] + 1)
        others = self.patterns + 0.5
        others[:, [MISSING, EQUAL]] = 0
        shares: Array = others / others.sum(axis=1, keepdims=True) * (1 - equal[:, None])
        shares[:, EQUAL], shares[:, MISSING] = equal, 1
        return shares
