"""Quantile bins of one party's columns, and splits on them. The edges never leave the party."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from colonnade_common.arrays import Floats, Indices, Mask, blocks
from colonnade_common.data.quantiles import quantile_edges
from colonnade_common.models.owners import marks_few, rare_columns
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.storage.state import State

Binned = NDArray[np.uint8]  # rows × columns
Splits = NDArray[np.int32]  # splits × 3: the column, the first bin that goes right, and 1 if missing cells go left


@dataclass(frozen=True, eq=False)
class Layout:
    counts: Indices  # bins in each column
    missing: Mask  # whether a column's last bin holds its missing cells

    def splits(self) -> Splits:
        """Return every split: first with missing cells to the right, and then to the left."""
        columns = np.repeat(np.arange(len(self.counts)), self.counts - 1)
        firsts = np.arange(len(columns)) - (np.cumsum(self.counts - 1) - self.counts)[columns]
        splits = np.column_stack([columns, firsts, np.zeros_like(columns)])
        either = self.missing[columns] & (firsts < self.counts[columns] - 1)
        return np.vstack([splits, splits[either] + [0, 0, 1]]).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Bins:
    layout: Layout
    edges: list[Floats]
    # The bin of a missing cell: its own, or the median's in a column that had none in training.
    missing_bins: Indices
    medians: Indices

    @classmethod
    def fit(cls, features: Floats, most: int, *, fine: int = 0) -> Self:
        """Give each column of `features` up to `most` bins, and one more if it has missing cells (NaN).

        A column in which hardly any row differs gets one bin, since its gain would be about those few rows.
        With `fine`, a column of more than `most` values gets up to that many bins.
        """
        width = features.shape[1]
        layout = Layout(np.empty(width, np.int32), np.empty(width, np.bool_))
        bins = cls(layout, [], np.empty(width, np.int32), np.empty(width, np.int32))
        for index, column in enumerate(features.T):
            rare = rare_columns(np.where(np.isnan(column), np.inf, column)[:, None], RARE_ROWS)[0]
            present = np.empty(0) if rare else np.sort(column[~np.isnan(column)]).astype(np.float64)
            edges = quantile_edges(present[:1] if marks_few(present) else present, most)
            if fine and len(edges) and len(np.unique(present)) > most:
                edges = _fine_edges(present, fine)
            missing = 0 < len(present) < len(column)
            median = np.searchsorted(edges, present[len(present) // 2]) if len(present) else 0
            layout.counts[index], layout.missing[index] = len(edges) + 1 + missing, missing
            bins.missing_bins[index], bins.medians[index] = len(edges) + 1 if missing else median, median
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
            "medians": self.medians,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        edges = np.split(state["edges"], np.cumsum(state["counts"] - 1 - state["missing"]))[:-1]
        return cls(Layout(state["counts"], state["missing"]), edges, state["missing_bins"], state["medians"])


def _fine_edges(ascending: Floats, most: int) -> Floats:
    """Half of them crowd towards the ends, where the people of a study often are."""
    if len(edges := quantile_edges(ascending, most)) < most - 1:
        return edges
    logits = np.linspace(-1, 1, most // 2) * np.log(len(ascending) / RARE_ROWS)
    tails = ascending[(len(ascending) / (1 + np.exp(logits))).astype(int)]
    return np.union1d(quantile_edges(ascending, most - most // 2), tails[tails < ascending[-1]])


def sent_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Yield the ranges of rows in which an open job's bins travel."""
    return blocks(rows, (1 << 20) // max(columns, 1))
