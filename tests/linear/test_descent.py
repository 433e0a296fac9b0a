import numpy as np
import pytest
from scipy.special import expit, softmax

from colonnade_common.data.partition import Partition
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.storage.state import from_bytes, to_bytes
from colonnade_server.statistics.descent import Descent, Plan
from selection.pooled import correlated, standardised


def arguments(task, x, labels):
    return task, Partition(x, x[:0], x[:0]), Partition(labels, labels[:0], labels[:0]), LinearSettings()


def start(task, x, labels):
    return Descent.start(*arguments(task, x, labels), Plan.make(task, labels, columns=[x.shape[1]], l2=1.0))


def finish(descent):
    while not descent.finished:
        descent.record(descent.advance(), [])
    return descent


def example(seed, rows, columns):
    generator, x = correlated(seed, rows, columns)
    classes = (standardised(x) @ generator.normal(size=(columns, 3)) + generator.gumbel(size=(rows, 3))).argmax(axis=1)
    return x, np.eye(3)[classes]


def largest_gradient(task, x, labels, descent):
    z, coefficients = standardised(x), descent.own.standardised()
    margins = z @ coefficients + descent.offset
    residuals = (softmax(margins, axis=1) if task == "multiclass" else expit(margins)) - labels
    return np.abs(np.vstack([z.T @ residuals + coefficients, residuals.sum(axis=0)])).max()


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize("labelling", ["plain", "absent class", "noised"])
@pytest.mark.parametrize(("rows", "columns"), [(400, 0), (400, 6), (30, 80)])
def test_the_gradient_vanishes_where_the_descent_stops(task, labelling, rows, columns):
    x, labels = example(rows + columns, rows, columns)
    if labelling == "absent class":
        labels = np.column_stack([labels, np.zeros(rows)])
    if labelling == "noised":
        labels = 1.3 * labels - 0.1
    descent = finish(start(task, x, labels))
    assert descent.converged
    assert largest_gradient(task, x, labels, descent) < 1e-4


def test_a_saved_descent_goes_on_to_the_very_same_end():
    x, labels = example(0, 200, 8)
    descent = start("multiclass", x, labels)
    for _ in range(5):
        descent.record(descent.advance(), [])
    resumed = Descent.from_state(*arguments("multiclass", x, labels), from_bytes(to_bytes(descent.state())))
    assert finish(resumed).curve == finish(descent).curve
    assert np.array_equal(resumed.own.standardised(), descent.own.standardised())
