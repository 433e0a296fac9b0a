"""A party's columns as selection sees them, and the server's targets: all centred and of length 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.models.linear.inputs import moments
from colonnade_common.models.owners import rare_columns, revealing_columns
from colonnade_common.shares.disclosure import RARE_ROWS


@dataclass(frozen=True)
class CandidateColumns:
    """The columns of `train` that vary, less those whose staying would tell of a few rows' labels."""

    train: Floats
    mean: Floats
    factor: Floats
    positions: Indices
    withheld: Indices
    usual: Floats  # each column's two commonest values
    order: Indices | None  # of a joined table: the row at each place, or -1 in its padding

    @classmethod
    def of(cls, train: Floats, order: Indices | None = None) -> Self:
        mean, factor = moments(train)
        revealing = revealing_columns(train, mean, factor)
        positions, withheld = np.flatnonzero((factor > 0) & ~revealing), np.flatnonzero(revealing)
        usual = np.empty((2, 0)) if order is None else np.transpose([_commonest(column) for column in train.T])
        return cls(train, mean, factor / np.sqrt(len(train)), positions, withheld, usual, order)

    def values(self, rows: slice, chosen: Indices) -> Floats:
        """Return these rows of the candidates at the places `chosen`."""
        columns = self.positions[chosen]
        values: Floats = (self._cells(rows, columns) - self.mean[columns]) * self.factor[columns]
        return values.clip(-1, 1)

    def unusual(self, rows: slice, chosen: Indices) -> Mask:
        """Return whether each cell differs from its column's commonest value, and beside that from the next."""
        cells = self._cells(rows, columns := self.positions[chosen])
        return np.hstack([cells != usual for usual in self.usual[:, columns]])

    def _cells(self, rows: slice, columns: Indices) -> Floats:
        return self.train[rows][:, columns] if self.order is None else self.train[np.ix_(self.order[rows], columns)]


@dataclass(frozen=True)
class Targets:
    values: Floats  # training rows × targets
    firsts: Mask | None = None  # each ID's first row, if some have several


def _commonest(column: Floats) -> Floats:
    values, counts = np.unique(column, return_counts=True)
    return np.resize(values[np.argsort(-counts, kind="stable")[:2]], 2)


def without_rare_classes(labels: Floats, *, one_hot: bool) -> Floats:
    """A label that marks hardly any row would ask about those rows' cells, so selection does not see it."""
    rare = rare_columns(labels, RARE_ROWS)
    common = labels[:, ~rare].astype(np.float64)
    if one_hot and common.size:
        # Otherwise the other classes would add up to the rare ones.
        common[:, common.sum(axis=0).argmax()] += labels[:, rare].sum(axis=1)
    return common[:, ~rare_columns(common, RARE_ROWS)]


def orthonormal_targets(labels: Floats) -> Floats:
    """Return a basis of the centred labels: one column, or one fewer than the classes. F does not depend on which."""
    centred: Floats = labels - labels.mean(axis=0)
    if not centred.size:
        return centred
    basis, lengths, _ = np.linalg.svd(centred / np.linalg.norm(centred, axis=0), full_matrices=False)
    targets: Floats = basis[:, lengths > 1e-5].clip(-1, 1)
    return targets
