import numpy as np
import pytest
import xgboost

from colonnade_common.models.trees.bins import Bins, Layout, quantile_edges
from colonnade_common.storage.state import from_bytes, to_bytes


def sizes(column, most):
    return np.bincount(np.searchsorted(quantile_edges(column, most), column))


def test_distinct_values_fill_the_bins_evenly():
    # The quantiles leave out the two end values, so cut k falls after row ⌊1 + 3198k / 32⌋.
    found = sizes(np.random.default_rng(0).lognormal(size=3200), 32)
    assert found.tolist() == [100] * 16 + [99] + [100] * 14 + [101]


@pytest.mark.parametrize("seed", range(10))
def test_the_cuts_are_those_of_xgboost_where_its_sketch_is_exact(seed):
    column = np.random.default_rng(seed).normal(scale=25, size=701).round()
    values = np.unique(column)
    firsts = values[np.searchsorted(values, quantile_edges(column, 32))]
    _, cuts = xgboost.QuantileDMatrix(column[:, None], max_bin=32).get_quantile_cut()
    # XGBoost spends a spare cut on the largest value.
    assert firsts.tolist() == cuts[(cuts > values[0]) & (cuts < values[-1])].tolist()


def test_a_column_has_no_more_bins_than_values():
    assert sizes(np.repeat([3.0, 1.0, 2.0], [1, 1000, 5]), 32).tolist() == [1000, 5, 1]


@pytest.mark.parametrize(("sign", "expected"), [(1, [9690, 9] + [10] * 29 + [11]), (-1, [10] * 31 + [9690])])
def test_a_column_of_mostly_zeros_still_uses_its_bins(sign, expected):
    column = sign * np.concatenate([np.zeros(9690), np.arange(1.0, 311)])
    assert sizes(column, 32).tolist() == expected


def test_no_bin_is_empty_and_none_is_one_too_many():
    random = np.random.default_rng(1)
    for _ in range(300):
        column, most = random.zipf(random.uniform(1.1, 3), random.integers(1, 400)) * 1.0, random.integers(2, 40)
        found = sizes(column, most)
        assert found.min() > 0
        assert min(len(set(column)), 2) <= len(found) <= most


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_get_different_bins(dtype):
    features = (1 + np.arange(4) * np.finfo(dtype).eps).astype(dtype)[:, None]
    assert Bins.fit(features, 8).assign(features).ravel().tolist() == [0, 1, 2, 3]


def test_a_missing_cell_has_its_own_bin_or_else_the_medians():
    nan = np.nan
    bins = Bins.fit(np.array([[1, 1, nan, 7], [2, 2, nan, 7], [nan, 3, nan, nan]]), 32)
    assert bins.layout.counts.tolist() == [3, 3, 1, 2]
    restored = Bins.from_state(from_bytes(to_bytes(bins.state())))
    assert restored.assign(np.array([[nan] * 4, [-9] * 4, [9] * 4])).tolist() == [[2, 1, 0, 1], [0] * 4, [1, 2, 0, 0]]


def test_the_most_bins_and_the_missing_one_fit_a_byte():
    features = np.append(np.arange(1000.0), np.nan)[:, None]
    bins = Bins.fit(features, 255)
    binned = bins.assign(features)
    assert binned[-2:, 0].tolist() == [254, 255]
    sides = bins.layout.sides(binned[-2:], np.array([[0, 254, 1], [0, 255, 0]], np.int32))
    assert sides.tolist() == [[True, False], [False, True]]


def test_a_layout_allows_exactly_the_splits_with_bins_on_both_sides():
    layout = Layout(np.array([3, 3, 1]), np.array([False, True, False]))
    grid = [(column, first, left) for column in range(-1, 4) for first in range(-1, 5) for left in (-1, 0, 1, 2)]
    allowed = [split for split in grid if layout.allows(np.array([split], np.int32))]
    assert allowed == [(0, 1, 0), (0, 2, 0), (1, 1, 0), (1, 1, 1), (1, 2, 0)]
