"""Mutual information between columns, from counts of binned values."""

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices

BINS = 10
_MOST_CATEGORIES = 100
_BLOCK_CELLS = 1 << 17  # stays in the processor's cache


def levels(column: pl.Series) -> Indices:
    """Return codes from 0: categories, or bins of equal frequency. Missing cells share a code."""
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        values = column.to_physical().to_numpy().astype(np.float64)
        missing = np.isnan(values)
        if len(np.unique(values[~missing])) > BINS:
            edges = np.quantile(values[~missing], np.arange(1, BINS) / BINS)
            values = np.where(missing, -1, np.searchsorted(edges, values))
        return np.asarray(np.unique(values, return_inverse=True)[1])
    codes = column.cast(pl.String).rank("dense").fill_null(0).to_numpy()
    by_frequency = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return by_frequency.clip(max=_MOST_CATEGORIES).take(codes)


class Information:
    """Mutual information, in nats, of each of `columns` (columns × rows of codes) with one other column."""

    def __init__(self, columns: Indices) -> None:
        self.columns = columns
        self._rows = columns.shape[1]
        self._levels = int(columns.max()) + 1
        shares = np.arange(1, self._rows + 1) / self._rows
        self._entropy_by_count = np.concatenate([[0], -shares * np.log(shares)])
        self._entropies = self._joint_entropies(np.zeros(self._rows, np.intp), np.arange(len(columns)))

    def shared_with(self, other: Indices, among: Indices) -> Floats:
        """I(column; other) = H(column) + H(other) − H(column, other), for the columns `among`."""
        own = self._entropy_by_count[np.bincount(other)].sum()
        shared: Floats = self._entropies[among] + own - self._joint_entropies(other, among)
        return shared

    def _joint_entropies(self, other: Indices, among: Indices) -> Floats:
        pairs = self._levels * (int(other.max()) + 1)
        step = max(1, _BLOCK_CELLS // max(self._rows, pairs))
        entropies = np.empty(len(among))
        for start in range(0, len(among), step):
            cells = self.columns[among[start : start + step]] + other.astype(np.intp) * self._levels
            cells += np.arange(len(cells))[:, None] * pairs
            counts = np.bincount(cells.ravel(), minlength=len(cells) * pairs)
            entropies[start : start + step] = self._entropy_by_count[counts].reshape(-1, pairs).sum(axis=1)
        return entropies
