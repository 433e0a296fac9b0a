"""A party's columns as selection sees them: centred, of unit length, and rounded for the masked product."""

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.ring import Fixed
from colonnade_common.ring.arithmetic import blocks
from colonnade_common.statistics.columns import Scaled, Scaling, rare_columns

BITS = 30  # unit-length columns then cannot overflow, at any number of rows
MAX_SURVIVORS = 4000  # in one elimination, whose time grows with their cube


class CandidateColumns:
    """The columns of `train` that vary, less those in which fewer than `rare_rows` rows differ from the rest."""

    def __init__(self, train: Floats, *, rare_rows: int = 0) -> None:
        # Trees keep missing cells. Here, as in the other models, they stand for the mean.
        self._train = np.nan_to_num(train) if np.isnan(train.sum()) else train
        self._scaling = Scaling.fit(self._train)
        varying = np.flatnonzero(self._scaling.factor)
        self.withheld: Indices = np.intersect1d(varying, rare_columns(self._train, rare_rows))
        self.positions: Indices = np.setdiff1d(varying, self.withheld)
        self.fixed = self._round(self.positions)

    def __len__(self) -> int:
        return len(self.positions)

    def subset(self, chosen: Indices) -> Fixed:
        """Return the candidates at these ascending places."""
        return self.fixed if len(chosen) == len(self) else self._round(self.positions[chosen])

    def _round(self, positions: Indices) -> Fixed:
        return Fixed(Scaled(self._train, self._scaling, positions, len(self._train) ** -0.5), BITS)


def inner_products(left: Fixed, right: Fixed) -> Floats:
    """Return leftᵀ right, of the rounded columns.

    Masked products see those too, so a column that two parties hold stays an exact copy in the joint matrix.
    """
    product = np.zeros((left.columns, right.columns))
    for rows in blocks(left.rows, max(product.shape)):
        first = left.ring[:, rows].view(np.int64).astype(np.float64)
        second = first if right is left else right.ring[:, rows].view(np.int64).astype(np.float64)
        product += first @ second.T
    return np.ldexp(product, -left.bits - right.bits)
