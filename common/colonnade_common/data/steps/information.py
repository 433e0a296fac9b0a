"""Entropy and mutual information of binned columns, in nats. Missing cells count towards neither."""

from collections.abc import Callable

import numpy as np

from colonnade_common.arrays import Floats, Indices

Binning = Callable[[Floats, int], Indices]

_CACHED_CELLS = 1 << 16  # the tables of one batch of pairs stay in the processor's cache


def quantile_bins(values: Floats, bins: int) -> Indices:
    """Bin by rank. Equal values share a bin, and few distinct values get a bin each, so rare flags survive."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > bins:
        bin_of_distinct = (2 * counts.cumsum() - counts) * bins // (2 * len(values))
        distinct = distinct[np.diff(bin_of_distinct, prepend=-1) > 0]
    return np.searchsorted(distinct[1:], values, side="right")


def equal_width_bins(values: Floats, bins: int) -> Indices:
    offsets = values.astype(np.float64) - values.min()
    # Whole numbers often sit on an edge. The nudge keeps them in one bin whatever rounding their scaling left.
    positions = offsets * (bins / (offsets.max() or 1)) + 1e-5
    codes: Indices = np.minimum(positions.astype(np.intp), bins - 1)
    return codes


class BinnedColumns:
    """The columns of a matrix as bin numbers, with each column's entropy."""

    def __init__(self, matrix: Floats, binning: Binning, bins: int) -> None:
        rows, columns = matrix.shape
        self._bins = bins
        self._codes = np.full((columns, rows), bins, np.min_scalar_type(bins))  # the code `bins` marks a missing cell
        counts = np.arange(rows + 1)
        self._count_log_count = counts * np.log(np.maximum(counts, 1))
        entropies = np.zeros(columns)
        for index in range(columns):
            column = np.ascontiguousarray(matrix[:, index])
            present = ~np.isnan(column)
            if total := present.sum():
                codes = binning(column[present], bins)
                self._codes[index, present] = codes
                entropies[index] = np.log(total) - self._count_log_count[np.bincount(codes)].sum() / total
        self.entropies: Floats = entropies.round(12)  # equal entropies must tie, so that file order decides

    def normalised_mutual_information(self, column: int, others: Indices) -> Floats:
        """Return I(a; b) / mean(H(a), H(b)) between `column` and each of `others`, or 0 for two constants.

        I comes from the rows that hold both cells and H from each whole column, so a few shared rows cannot score high.
        """
        side = self._bins + 1
        batch = max(1, _CACHED_CELLS // max(side * side, self._codes.shape[1]))
        offsets = self._codes[column].astype(np.intp) * side
        information = np.empty(len(others))
        for start in range(0, len(others), batch):
            cells = self._codes[others[start : start + batch]] + offsets
            pairs = len(cells)
            if pairs > 1:
                cells *= pairs
                cells += np.arange(pairs)[:, None]
            tables = np.bincount(cells.ravel(), minlength=side * side * pairs).reshape(side, side, pairs)
            information[start : start + batch] = self._mutual_information(tables[:-1, :-1])
        mean_entropies = (self.entropies[column] + self.entropies[others]) / 2
        return np.minimum(1, information / np.where(mean_entropies > 0, mean_entropies, np.inf))

    def _mutual_information(self, tables: Indices) -> Floats:
        """For counts c (bins × bins × pairs), n·I = Σ c log c over cells − the same over each margin + n log n."""
        weigh = self._count_log_count.take
        first, second = tables.sum(axis=1), tables.sum(axis=0)
        totals = first.sum(axis=0)
        scaled = weigh(tables).sum(axis=(0, 1)) - weigh(first).sum(axis=0) - weigh(second).sum(axis=0) + weigh(totals)
        information: Floats = (scaled / np.maximum(totals, 1)).round(12)
        return information
