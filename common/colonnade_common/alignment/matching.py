"""Matching opaque stand-ins for IDs: keyed tags at the helper, or blinded points at the server."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from colonnade_common.arrays import Array, Indices, Mask


class Index:
    """Rows of random-looking uint64 words, sorted once for any number of searches."""

    def __init__(self, among: Array) -> None:
        self._among, self._order = among, np.argsort(among[:, 0], kind="stable")
        self._firsts = among[self._order, 0]

    def locate(self, wanted: Array) -> Indices:
        """Return where each row of `wanted` stands, or -1."""
        if not len(self._among):
            return np.full(len(wanted), -1)
        nearest = self._order[np.searchsorted(self._firsts, wanted[:, 0]).clip(max=len(self._among) - 1)]
        return np.where((self._among[nearest] == wanted).all(axis=1), nearest, -1)


def locate(wanted: Array, among: Array) -> Indices:
    return Index(among).locate(wanted)


def assign(
    positions: Mapping[str, Indices], groups: Sequence[Sequence[str]], optional: Collection[str] = ()
) -> tuple[Mask, dict[str, Mask]]:
    """Return which of the server's rows are usable, and which of them each client supplies.

    `positions` is each client's `locate` of the server's rows. A row is usable when every group that is not
    `optional` has a member that holds it, and the first such member supplies it.
    """
    held = {name: found >= 0 for name, found in positions.items()}
    covered = [np.any([held[name] for name in group], axis=0) | (group[0] in optional) for group in groups]
    usable: Mask = np.all(covered, axis=0)
    supplied = {}
    for group in groups:
        unclaimed = usable
        for name in group:
            supplied[name] = unclaimed & held[name]
            unclaimed = unclaimed & ~held[name]
    return usable, supplied


def marks(positions: Indices, length: int) -> Mask:
    mask = np.zeros(length, np.bool_)
    mask[positions] = True
    return mask
