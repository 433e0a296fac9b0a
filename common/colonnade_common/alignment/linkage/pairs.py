"""The pairs of rows that share a key, as the helper finds them."""

from dataclasses import dataclass

import numpy as np

from colonnade_common.alignment.linkage.scheme import EQUAL, KEY_TAG_BYTES, Key, Scheme
from colonnade_common.alignment.matching import Index
from colonnade_common.arrays import Array, Indices
from colonnade_common.config.table import MOST_LINK_FIELDS


class KeyIndex:
    """A client's tags for one key."""

    def __init__(self, tags: Array) -> None:
        self.index, self.forms = Index(_key_tags(tags)), tags[:, KEY_TAG_BYTES:]


@dataclass(frozen=True)
class Pairs:
    ours: Indices  # the server's row
    theirs: Indices
    pattern: Indices  # a row of `patterns`
    patterns: Array  # each distinct one × fields


class Nominations:
    """It takes one key at a time, so that no party need hold all of its tags."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme
        self._pairs: list[Array] = []
        self._patterns: list[Array] = []

    def add(self, key: Key, wanted: Array, held: KeyIndex) -> None:
        scheme, found = self._scheme, held.index.locate(_key_tags(wanted))
        ours = np.flatnonzero(found >= 0)
        agree = wanted[ours, KEY_TAG_BYTES:] == held.forms[found[ours]]
        patterns = np.full((len(ours), MOST_LINK_FIELDS), EQUAL, np.uint8)
        for role in scheme.compared(key) if len(ours) else ():
            patterns[:, scheme.roles.index(role)] = scheme.patterns(role, agree[:, : scheme.forms(role)])
            agree = agree[:, scheme.forms(role) :]
        self._pairs.append(ours << 32 | found[ours])
        self._patterns.append(patterns.view(np.uint64)[:, 0])

    def pairs(self) -> Pairs:
        pairs, first = np.unique(np.concatenate(self._pairs), return_index=True)
        words, pattern = np.unique(np.concatenate(self._patterns)[first], return_inverse=True)
        patterns = words.view(np.uint8).reshape(-1, MOST_LINK_FIELDS)[:, : len(self._scheme.roles)]
        return Pairs(pairs >> 32, pairs & 0xFFFFFFFF, pattern, patterns)


def _key_tags(tags: Array) -> Array:
    return tags[:, :KEY_TAG_BYTES].copy().view(np.uint64)
