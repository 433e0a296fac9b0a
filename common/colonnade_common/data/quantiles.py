"""Cutting a column into bins of about equal size."""

import numpy as np

from colonnade_common.arrays import Floats, Indices

_COMMON_SHARE = 0.05  # among many bins, a value that fills one by chance shares it with few other rows
_FEWEST_ROWS = 20  # in a bin that is cut only because one is spare


def quantile_edges(column: Floats, most: int) -> Floats:
    """Return the edges of up to `most` bins of about equal size. An edge lies between two values that occur."""
    values, counts = np.unique(column, return_counts=True)
    starts = np.arange(1, len(values)) if len(values) <= most else _starts(counts, most)
    lower, upper = values[starts - 1], values[starts]
    # The midpoint of neighbouring floats may round up, and a value on an edge goes left.
    edges: Floats = np.minimum(lower / 2 + upper / 2, np.nextafter(upper, lower))
    return edges


def _starts(counts: Indices, most: int) -> Indices:
    """Return the place of each bin's first value, from the second bin on. `counts` has each value's rows."""
    below, ends = np.append(0, np.cumsum(counts)), [0, len(counts)]
    common = counts * most >= below[-1]
    # As in XGBoost, the quantiles leave out the two end values, so a column of mostly zeros still uses its bins.
    low, high = map(int, common[[0, -1]])
    targets = np.linspace(below[1], below[-2], most + 1 - low - high)[1 - low :][: most - 1]
    # Unlike there, a common value that could fill a bin gets one to itself. Otherwise it would swallow those above it.
    common[1:-1] &= counts[1:-1] >= _COMMON_SHARE * below[-1]
    fences = np.union1d(np.flatnonzero(common), np.flatnonzero(common) + 1)
    starts = np.unique(np.concatenate([ends, fences, np.searchsorted(below[1:], targets, side="right")]))
    while len(starts) > most + 1:
        sizes = np.diff(below[starts])
        starts = np.delete(starts, 1 + np.lexsort((_entropy(sizes[:-1], sizes[1:]), np.isin(starts[1:-1], fences)))[0])
    # Quantiles that fall on one value leave bins to spare.
    while len(starts) < most + 1:
        widths, before = np.diff(starts), below[:-1]
        left, right = before - np.repeat(below[starts[:-1]], widths), np.repeat(below[starts[1:]], widths) - before
        if not len(able := np.flatnonzero(np.minimum(left, right) >= _FEWEST_ROWS)):
            break
        starts = np.union1d(starts, able[_entropy(left[able], right[able]).argmax()])
    inner: Indices = starts[1:-1]
    return inner


def _entropy(left: Indices, right: Indices) -> Floats:
    """Return what a cut between bins of these sizes tells about their rows, in nats."""
    told: Floats = np.log1p(right / left) * left + np.log1p(left / right) * right
    return told
