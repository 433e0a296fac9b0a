"""Which pairs are one person: Fellegi and Sunter's rule, fitted by EM, with relatives and rivals.

Their rule sets one person against two strangers, whose fields agree independently. Twins are no strangers. So a pair
may also be two people who truly share some set of fields, as often as such pairs occur within the parties' own tables.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.alignment.linkage.chance import Chance, subsets
from colonnade_common.alignment.linkage.pairs import Pairs
from colonnade_common.alignment.linkage.scheme import EQUAL, MISSING, PATTERNS
from colonnade_common.arrays import Array, Indices

# A link needs odds of 2 to 1 against strangers and rivals, and of 10 to 1 against relatives.
_SURE, _CAUTION = 2 / 3, 5
_POSSIBLE = 0.1  # a row that is this likely to be held, and is not linked, is ambiguous
_ITERATIONS, _PASSES = 20, 3
_PRIOR_PAIRS, _PRIOR_EQUAL = 20, 0.85
_LEAST_UNMATCHED = 0.1  # of a table. Otherwise the last few rows would be paired off for want of others.


@dataclass(frozen=True)
class Weights:
    """What a model keeps, so that a row can be linked alone."""

    same: Array  # fields × patterns: the chance of each between two records of one person
    odds: float  # that the client has a given one of the server's people, for each of its rows
    rows: float  # of the client's table

    @staticmethod
    def size(fields: int) -> int:
        return fields * PATTERNS + 2

    @classmethod
    def from_flat(cls, logarithms: Array) -> Self:
        values = np.exp2(logarithms.clip(-200, 200) / 2)
        return cls(values[:-2].reshape(-1, PATTERNS), *values[-2:])

    def flat(self) -> Array:
        """In half bits, since the server is shown them."""
        return np.round(2 * np.log2([*self.same.ravel(), self.odds, self.rows])).astype(np.int32)


@dataclass(frozen=True)
class Links:
    positions: Indices  # of each of the server's rows among the client's, or -1
    ambiguous: int
    expected_false: float


def fit(pairs: Pairs, chance: Chance, ours: int, theirs: int) -> tuple[Links, Weights]:
    """Link two tables of `ours` and `theirs` rows."""
    prior = np.sqrt(chance.shares())
    prior[:, [MISSING, EQUAL]] = 0
    prior *= (1 - _PRIOR_EQUAL) / prior.sum(axis=1, keepdims=True)
    prior[:, EQUAL] = _PRIOR_EQUAL
    belief, matched = np.zeros(len(pairs.ours)), min(ours, theirs) / 2
    for _ in range(_ITERATIONS):
        believed = np.bincount(pairs.pattern, belief, len(pairs.patterns))
        same = _PRIOR_PAIRS * prior + [np.bincount(own, believed, PATTERNS) for own in pairs.patterns.T]
        same[:, MISSING] = 0
        same /= same.sum(axis=1, keepdims=True)
        same[:, MISSING] = 1
        unmatched = [max(rows - matched, _LEAST_UNMATCHED * rows, 1) for rows in (ours, theirs)]
        odds = max(matched, 1) / unmatched[0]
        judge = Judge(Weights(same, odds / unmatched[1], theirs), chance, theirs)
        matched = (belief := judge.beliefs(pairs, one_to_one=True)).sum()
    # Without the server's other rows as rivals, any of the client's rows may be the one.
    return judge.link(pairs, ours, one_to_one=True), Weights(same, odds / max(theirs, 1), max(theirs, 1))


class Judge:
    """Links rows by known weights, to a client's table that now has `theirs` rows."""

    def __init__(self, weights: Weights, chance: Chance, theirs: int) -> None:
        self._same, self._strangers = weights.same, chance.shares()
        self._relatives = _relatives(chance, self._same, self._strangers)
        self._odds = weights.odds * min(weights.rows / max(theirs, 1), 1)

    def beliefs(self, pairs: Pairs, *, one_to_one: bool, caution: float = 1) -> Array:
        odds = self._odds * _evidence(pairs.patterns, self._same, self._strangers, caution * self._relatives)
        return _among_rivals(pairs, odds[pairs.pattern], one_to_one=one_to_one)

    def link(self, pairs: Pairs, ours: int, *, one_to_one: bool) -> Links:
        """Unless `one_to_one`, each of the server's rows stands alone, and several may be one person."""
        belief = self.beliefs(pairs, one_to_one=one_to_one)
        sure = np.minimum(belief, self.beliefs(pairs, one_to_one=one_to_one, caution=_CAUTION)) >= _SURE
        if one_to_one:
            sure &= np.bincount(pairs.theirs, sure)[pairs.theirs] == 1
        positions = np.full(ours, -1)
        positions[pairs.ours[sure]] = pairs.theirs[sure]
        ambiguous = (np.bincount(pairs.ours, belief, ours) >= _POSSIBLE) & (positions < 0)
        return Links(positions, int(ambiguous.sum()), float((1 - belief[sure]).sum()))


def _relatives(chance: Chance, same: Array, strangers: Array) -> Array:
    """For each set of fields, return the share of pairs of different people who truly have just those in common."""
    sets = subsets(len(same))
    by_chance, kept = (np.where(sets, own[:, EQUAL], 1).prod(axis=1) for own in (strangers, same))
    at_least = (chance.equal / chance.present.clip(1) - by_chance) / kept * (sets.sum(axis=1) > 1)
    numbers, shares = np.arange(len(sets)), np.zeros(len(sets))
    for number in numbers[:0:-1]:  # each set after those that contain it
        shares[number] = max(at_least[number] - shares[numbers & number == number].sum(), 0)
    return shares


def _evidence(patterns: Array, same: Array, strangers: Array, relatives: Array) -> Array:
    """Return how much likelier each row of `patterns` is for one person than for two."""
    fields = np.arange(len(same))
    ratios = (strangers / same)[fields, patterns]
    two_people = ratios.prod(axis=1)
    for shared, share in zip(subsets(len(same))[relatives > 0], relatives[relatives > 0], strict=True):
        two_people += share * ratios[:, ~shared].prod(axis=1)
    evidence: Array = 1 / two_people
    return evidence


def _among_rivals(pairs: Pairs, odds: Array, *, one_to_one: bool) -> Array:
    """Return each pair's probability, given that a row is in one true pair at most. This is belief propagation."""

    def others(rows: Indices, claims: Array) -> Array:
        rest: Array = 1 + (np.bincount(rows, claims)[rows] - claims).clip(0)
        return rest

    claims = odds = odds.clip(max=1e12)  # so that a sum keeps the digits of its smaller terms
    for _ in range(_PASSES * one_to_one):
        claims = odds / others(pairs.theirs, odds / others(pairs.ours, claims))
    belief: Array = claims / (claims + others(pairs.ours, claims))
    return belief
