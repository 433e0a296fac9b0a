"""Matching opaque stand-ins for IDs: keyed tags at the helper, or blinded points at the server."""

from collections.abc import Mapping, Sequence

import numpy as np

from colonnade_common.arrays import Array, Indices, Mask


def locate(wanted: Array, among: Array) -> Indices:
    """Return where each row of `wanted` stands in `among`, or -1. Rows are random-looking uint64 words."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among[:, 0], kind="stable")
    nearest = order[np.searchsorted(among[order, 0], wanted[:, 0]).clip(max=len(among) - 1)]
    return np.where((among[nearest] == wanted).all(axis=1), nearest, -1)


def assign(positions: Mapping[str, Indices], groups: Sequence[Sequence[str]]) -> tuple[Mask, dict[str, Mask]]:
    """Return which of the server's rows are usable, and which of them each client supplies.

    `positions` is each client's `locate` of the server's rows. A row is usable when every group has a member
    that holds it, and the first such member supplies it.
    """
    held = {name: found >= 0 for name, found in positions.items()}
    usable: Mask = np.all([np.any([held[name] for name in group], axis=0) for group in groups], axis=0)
    supplied = {}
    for group in groups:
        open_rows = usable
        for name in group:
            supplied[name] = open_rows & held[name]
            open_rows = open_rows & ~held[name]
    return usable, supplied


def marks(positions: Indices, length: int) -> Mask:
    mask = np.zeros(length, np.bool_)
    mask[positions] = True
    return mask
