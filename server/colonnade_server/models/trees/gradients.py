"""The losses' derivatives, as whole numbers whose sums are exact. So a tree is the same whoever holds a column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from colonnade_common.arrays import Floats
from colonnade_common.config.job import Task
from colonnade_server.losses import probabilities

Sums = NDArray[np.int64]  # the last axis but one, or the only one, is gradient and hessian

_EXACT_BITS = 52  # float64 adds whole numbers exactly up to 2⁵³, which leaves room for the rounding
_LEAST_PRIOR = 1e-6
_LEAST_HESSIAN = 1e-16


def intercepts(task: Task, labels: Floats) -> Floats:
    """Return the best constant margin for each output."""
    mean: Floats = labels.mean(axis=0, dtype=np.float64)
    if task == "regression":
        return mean
    prior = np.clip(mean, _LEAST_PRIOR, 1 - _LEAST_PRIOR)
    return np.log(prior if task == "multiclass" else prior / (1 - prior))


def derivatives(task: Task, margins: Floats, labels: Floats) -> Floats:
    """Return outputs × 2 × rows: each row's gradient and hessian."""
    predicted = probabilities(task, margins)
    if task == "regression":
        hessians = np.ones_like(predicted)
    else:
        # Twice the diagonal bounds the softmax's whole hessian.
        hessians = np.maximum(predicted * (1 - predicted) * (2 if task == "multiclass" else 1), _LEAST_HESSIAN)
    return np.stack([(predicted - labels).T, hessians.T], axis=1)


@dataclass(frozen=True)
class Gradients:
    whole: Sums  # 2 × rows
    units: Floats  # what 1 is worth, for gradients and for hessians

    @classmethod
    def round(cls, values: Floats) -> Self:
        _, exponents = np.frexp(np.abs(values).sum(axis=1))
        units = np.ldexp(1.0, exponents - _EXACT_BITS)
        whole = np.rint(values / units[:, None]).astype(np.int64, order="C")
        # So that a sum of hessians is 0 only where there are no rows.
        np.maximum(whole[1], 1, out=whole[1])
        return cls(whole, units)
