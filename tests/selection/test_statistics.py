import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from colonnade_common.ring import Fixed
from colonnade_common.statistics.candidates import BITS, CandidateColumns, inner_products
from colonnade_common.statistics.columns import rare_columns
from colonnade_server.statistics.f_tests import default_keep, eliminate, orthonormal_targets, ranking
from selection.pooled import backward_elimination, correlated


def products(x, labels):
    columns, targets = CandidateColumns(x).fixed, Fixed(orthonormal_targets(labels), BITS)
    return inner_products(columns, columns), inner_products(columns, targets)


@pytest.mark.parametrize("seed", range(12))
def test_rank_one_updates_keep_what_refitting_keeps(seed):
    generator, x = correlated(seed, rows=30 + 10 * seed, columns=12)
    y = x[:, :4] / x[:, :4].std(axis=0) @ generator.normal(size=4) + generator.normal(size=len(x))
    alpha = [0.01, 0.05, 0.3][seed % 3]
    result = eliminate(*products(x, y[:, None]), rows=len(x), alpha=alpha)
    assert result.kept.tolist() == backward_elimination(x, y, alpha)


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_the_screen_ranks_as_one_way_anova(classes):
    generator, x = correlated(classes, rows=90, columns=40)
    y = generator.integers(classes, size=90)
    assert ranking(products(x, np.eye(classes)[y])[1]).tolist() == np.argsort(-f_classif(x, y)[0]).tolist()


def test_a_label_that_some_columns_fit_exactly_keeps_just_those():
    _, x = correlated(0, rows=200, columns=8)
    result = eliminate(*products(x, x[:, [1]] / x[:, 1].std() - x[:, [5]] / x[:, 5].std()), rows=200, alpha=0.05)
    assert result.kept.tolist() == [1, 5]


@pytest.mark.parametrize("seed", range(10))
def test_rare_columns_are_those_that_counting_finds(seed):
    generator = np.random.default_rng(seed)
    rows, limit = generator.integers(5, 60), generator.integers(1, 12)
    x = generator.integers(1, 4, (rows, 200)) * (generator.random((rows, 200)) < generator.random(200)) - 2.0
    differing = np.array([rows - np.unique(column, return_counts=True)[1].max() for column in x.T])
    assert rare_columns(x, limit).tolist() == np.flatnonzero(differing < limit).tolist()


@pytest.mark.parametrize(("rows", "columns", "keep"), [(500, 100, 100), (499, 100, 25), (72, 7129, 1000), (9, 3, 1)])
def test_the_screen_keeps_everything_only_with_five_rows_to_a_column(rows, columns, keep):
    assert default_keep(rows=rows, columns=columns) == keep
