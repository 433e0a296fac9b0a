"""Rows that must stay on one side of a split: those of one ID, and those of one `group`."""

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices


def units_of(ids: pl.Series, groups: pl.Series | None) -> tuple[Indices, pl.Series]:
    """Number each row's unit from 0, and name it. An ID with rows in two groups makes them one unit."""
    people = _numbered(ids)
    if groups is None:
        return people, ids
    units = _numbered(groups)
    if people.max(initial=-1) + 1 < len(people):
        from scipy.sparse import coo_array, csgraph

        rows = len(people)
        ties = coo_array((np.ones(rows), (units, rows + people)), shape=(2 * rows, 2 * rows))
        units = np.unique(csgraph.connected_components(ties, directed=False)[1][units], return_inverse=True)[1]
    return units, groups.fill_null(ids)


def _numbered(values: pl.Series) -> Indices:
    """A blank is like no other."""
    ranks = values.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()
    return np.unique(np.where(ranks < 0, -1 - np.arange(len(ranks)), ranks), return_inverse=True)[1]
