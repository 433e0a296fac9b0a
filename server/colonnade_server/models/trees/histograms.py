"""Histograms of gradients and hessians (nodes × 2 × slots), and the best split that each node has."""

from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.models.trees.bins import Binned, Layout, Splits
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.ring.arithmetic import blocks
from colonnade_server.models.trees.gradients import Sums

_ROUNDING = 1e-12  # a gain below this share of the node's own score is rounding error


def histogram(layout: Layout, binned: Binned, gradients: Sums, rows: Indices) -> Sums:
    """Return 2 × slots for `rows`, from bins that the server holds."""
    columns, firsts = len(layout.counts), np.cumsum(layout.counts) - layout.counts
    sums = np.zeros((2, layout.slots + columns))
    for part in blocks(len(rows), columns):
        cells = (binned.take(rows[part], axis=0) + firsts).ravel()
        for total, values in zip(sums, gradients, strict=True):
            total += np.bincount(cells, np.repeat(values[rows[part]].astype(np.float64), columns), len(total))
    return np.delete(sums, firsts, axis=1).astype(np.int64)


@dataclass(frozen=True)
class Best:
    """One party's best split for each node."""

    gains: Floats  # 0 where it has none
    splits: Splits
    right: Sums  # nodes × 2


class Candidates:
    """Every split of one party's bins: missing cells to the right, and then to the left."""

    def __init__(self, layout: Layout) -> None:
        columns, bins = layout.slot_columns, layout.slot_bins
        self._lasts = np.cumsum(layout.counts - 1)[columns] - 1
        self._either = np.flatnonzero(layout.missing[columns] & (np.arange(layout.slots) < self._lasts))
        slots = np.concatenate([np.arange(layout.slots), self._either])
        missing_left = np.arange(len(slots)) >= layout.slots
        self._splits = np.column_stack([columns[slots], bins[slots], missing_left]).astype(np.int32)

    def best(self, histograms: Sums, totals: Sums, units: Floats, allowed: Mask, settings: TreesSettings) -> Best:
        """Return the first split of highest gain among the `allowed` columns. `totals` is nodes × 2."""
        # The running sum may wrap around; its differences within a column are still exact.
        running = np.cumsum(histograms, axis=2)
        right = running[..., self._lasts] - running + histograms
        right = np.concatenate([right, right[..., self._either] - histograms[..., self._lasts[self._either]]], axis=2)
        left = totals[..., None] - right

        lighter = np.minimum(left[:, 1], right[:, 1]) * units[1]
        usable = (lighter > 0) & (lighter >= settings.min_child_weight) & allowed[self._splits[:, 0]]
        before = _score(totals[..., None], units, settings.l2)
        gains = _score(left, units, settings.l2) + _score(right, units, settings.l2) - before
        gains[~(usable & (gains > _ROUNDING * before))] = 0

        nodes, chosen = np.arange(len(gains)), gains.argmax(axis=1)
        return Best(gains[nodes, chosen], self._splits[chosen], right[nodes, :, chosen])


def _score(sums: Sums, units: Floats, l2: float) -> Floats:
    """Return G² / (H + λ): twice the fall in loss if these rows were a leaf."""
    score: Floats = np.square(sums[:, 0] * units[0]) / (np.maximum(sums[:, 1], 1) * units[1] + l2)
    return score
