"""Quantile bins of one party's columns, and splits on them. The edges never leave the party."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.storage.state import State

Binned = NDArray[np.uint8]  # rows × columns
Splits = NDArray[np.int32]  # splits × 3: the column, the first bin that goes right, and 1 if missing cells go left

SCORING_ROWS = 8192  # in one message


@dataclass(frozen=True, eq=False)
class Layout:
    """What the server knows of a party's bins.

    A histogram has a slot for every bin but each column's first, which no split sends right.
    """

    counts: Indices  # bins in each column
    missing: Mask  # whether a column's last bin holds its missing cells

    @cached_property
    def slot_columns(self) -> Indices:
        return np.repeat(np.arange(len(self.counts)), self.counts - 1)

    @cached_property
    def slot_bins(self) -> Indices:
        firsts = np.cumsum(self.counts - 1) - (self.counts - 1)
        return np.arange(self.slots) - firsts[self.slot_columns] + 1

    @property
    def slots(self) -> int:
        return int((self.counts - 1).sum())

    def allows(self, splits: Splits) -> bool:
        columns, bins, missing_left = splits.T
        if not ((columns >= 0) & (columns < len(self.counts)) & np.isin(missing_left, (0, 1))).all():
            return False
        fit = (bins > 0) & (bins < self.counts[columns] - missing_left) & (missing_left <= self.missing[columns])
        return bool(fit.all())

    def sides(self, binned: Binned, splits: Splits) -> Mask:
        """Return, as splits × rows, whether each row goes right."""
        right = np.empty((len(splits), len(binned)), np.bool_)
        for side, (column, first, missing_left) in zip(right, splits.tolist(), strict=True):
            np.greater_equal(binned[:, column], first, out=side)
            if missing_left:
                side &= binned[:, column] != self.counts[column] - 1
        return right


@dataclass(frozen=True, eq=False)
class Bins:
    layout: Layout
    edges: list[Floats]
    # The bin of a missing cell: its own, or the median's in a column that had none in training.
    missing_bins: Indices

    @classmethod
    def fit(cls, features: Floats, most: int) -> Self:
        """Give each column of `features` up to `most` bins, and one more if it has missing cells (NaN)."""
        width = features.shape[1]
        layout = Layout(np.empty(width, np.int32), np.empty(width, np.bool_))
        bins = cls(layout, [], np.empty(width, np.int32))
        for index, column in enumerate(features.T):
            present = np.sort(column[~np.isnan(column)]).astype(np.float64)
            edges = quantile_edges(present, most)
            missing = 0 < len(present) < len(column)
            median = np.searchsorted(edges, present[len(present) // 2]) if len(present) else 0
            layout.counts[index], layout.missing[index] = len(edges) + 1 + missing, missing
            bins.missing_bins[index] = len(edges) + 1 if missing else median
            bins.edges.append(edges)
        return bins

    def assign(self, features: Floats) -> Binned:
        binned = np.empty(features.shape, np.uint8)
        for index, column in enumerate(features.T):
            found = np.searchsorted(self.edges[index], column)
            binned[:, index] = np.where(np.isnan(column), self.missing_bins[index], found)
        return binned

    def state(self) -> State:
        return {
            "counts": self.layout.counts,
            "missing": self.layout.missing,
            "edges": np.concatenate([np.empty(0), *self.edges]),
            "missing_bins": self.missing_bins,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        edges = np.split(state["edges"], np.cumsum(state["counts"] - 1 - state["missing"]))[:-1]
        return cls(Layout(state["counts"], state["missing"]), edges, state["missing_bins"])


def quantile_edges(column: Floats, most: int) -> Floats:
    """Return the edges of up to `most` bins of about equal size. An edge lies between two values that occur."""
    values, counts = np.unique(column, return_counts=True)
    after = np.arange(len(values) - 1)
    if len(values) > most:
        # As in XGBoost, the quantiles leave out the two end values, so a column of mostly zeros still uses its bins.
        # Unlike there, an end value that could fill a bin gets one to itself.
        ranks = np.cumsum(counts)
        low, high = (int(count * most >= len(column)) for count in counts[[0, -1]])
        targets = np.linspace(ranks[0], ranks[-2], most + 1 - low - high)[1 - low :][: most - 1]
        after = np.unique(np.searchsorted(ranks, targets, side="right")) - 1
    lower, upper = values[after], values[after + 1]
    # The midpoint of neighbouring floats may round up, and a value on an edge goes left.
    edges: Floats = np.minimum(lower / 2 + upper / 2, np.nextafter(upper, lower))
    return edges
