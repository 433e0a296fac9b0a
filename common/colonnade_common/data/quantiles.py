"""Cutting a column into bins of about equal size."""

import numpy as np

from colonnade_common.arrays import Floats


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
