"""Boosted trees on one pooled table of bins, written the slow and obvious way. It shares no code with the product."""

import numpy as np
from scipy.special import expit, softmax


def boost(table, labels, task, *, rounds, depth, learning_rate, l2, min_child_weight):
    """Return the first margins and the trees. `table` holds bin numbers, and NaN for missing cells.

    A tree is a leaf's value, or ((column, first bin on the right, missing cells go left), gain, left, right).
    """

    def score(gradient, hessian):
        return gradient.sum() ** 2 / (hessian.sum() + l2)

    def grow(rows, gradient, hessian, levels):
        best, best_gain = None, 0
        for split in candidates if levels else []:
            right = goes_right(rows, split)
            if right.all() or not right.any() or min(hessian[right].sum(), hessian[~right].sum()) < min_child_weight:
                continue
            gain = score(gradient[right], hessian[right]) + score(gradient[~right], hessian[~right])
            if (gain := gain - score(gradient, hessian)) > best_gain + 1e-9:
                best, best_gain = split, gain
        if best is None:
            return -learning_rate * gradient.sum() / (hessian.sum() + l2)
        right = goes_right(rows, best)
        return (
            best,
            best_gain,
            *(grow(rows[side], gradient[side], hessian[side], levels - 1) for side in (~right, right)),
        )

    candidates = []
    for column, cells in enumerate(table.T):
        top, missing = int(np.nanmax(cells)), np.isnan(cells).any()
        candidates += [(column, first, False) for first in range(1, top + 1 + missing)]
        candidates += [(column, first, True) for first in range(1, top + 1) if missing]

    mean = labels.mean(axis=0)
    start = mean if task == "regression" else np.log(mean if task == "multiclass" else mean / (1 - mean))
    margins, trees = np.tile(start, (len(table), 1)), []
    for _ in range(rounds):
        fitted = link(task, margins)
        hessians = (
            np.ones_like(fitted) if task == "regression" else fitted * (1 - fitted) * (1 + (task == "multiclass"))
        )
        new = [grow(table, *pair, depth) for pair in zip((fitted - labels).T, hessians.T, strict=True)]
        margins = margins + np.array([[leaf(tree, row) for tree in new] for row in table])
        trees += new
    return start, trees


def link(task, margins):
    return margins if task == "regression" else softmax(margins, axis=1) if task == "multiclass" else expit(margins)


def goes_right(rows, split):
    column, first, missing_left = split
    return np.where(np.isnan(rows[..., column]), not missing_left, rows[..., column] >= first)


def leaf(tree, row):
    while isinstance(tree, tuple):
        tree = tree[3] if goes_right(row, tree[0]) else tree[2]
    return tree


def predict(start, trees, table, task):
    values = np.array([[leaf(tree, row) for tree in trees] for row in table])
    return link(task, start + values.reshape(len(table), -1, len(start)).sum(axis=1))
