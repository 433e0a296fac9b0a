import numpy as np
import pytest
import xgboost

from colonnade_common.models.trees.bins import Bins, Layout, quantile_edges
from colonnade_common.models.trees.inputs import Candidates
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


@pytest.mark.parametrize(
    ("counts", "most", "expected"),
    [
        ([90, 190, 500, 120, 80, 15, 5], 5, [90, 190, 500, 120, 100]),
        ([90, 190, 500, 120, 80, 15, 5], 3, [280, 500, 220]),
        ([90, 190, 500, 120, 80, 15, 5], 2, [280, 720]),
        ([10] * 60 + [350] + [10] * 5, 4, [250, 350, 350, 50]),
        ([9000, 900, 60, 30, 9, 1], 4, [9000, 900, 60, 40]),
    ],
)
def test_a_common_value_does_not_swallow_those_above_it(counts, most, expected):
    assert sizes(np.repeat(np.arange(len(counts)) * 1.0, counts), most).tolist() == expected


def test_every_common_value_is_alone_where_the_bins_suffice():
    random = np.random.default_rng(2)
    for _ in range(200):
        column = np.append(
            random.normal(size=400).round(1), np.repeat(random.normal(size=2), random.integers(400, size=2))
        )
        most, (values, counts) = random.integers(5, 33), np.unique(column, return_counts=True)
        common, edges = counts * min(most, 20) >= len(column), quantile_edges(column, most)
        if 2 * common.sum() < most:
            assert (sizes(column, most)[np.searchsorted(edges, values[common])] == counts[common]).all()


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
    assert Bins.fit(features.repeat(5, axis=0), 8).assign(features).ravel().tolist() == [0, 1, 2, 3]


def test_a_missing_cell_has_its_own_bin_or_else_the_medians():
    nan = np.nan
    bins = Bins.fit(np.array([[1, 1, nan, 7], [2, 2, nan, 7], [nan, 3, nan, nan]]).repeat(5, axis=0), 32)
    assert bins.layout.counts.tolist() == [3, 3, 1, 2]
    restored = Bins.from_state(from_bytes(to_bytes(bins.state())))
    assert restored.assign(np.array([[nan] * 4, [-9] * 4, [9] * 4])).tolist() == [[2, 1, 0, 1], [0] * 4, [1, 2, 0, 0]]


def test_the_most_bins_and_the_missing_one_fit_a_byte():
    features = np.append(np.arange(1000.0), np.nan)[:, None]
    inputs = Candidates.fit(features, most=255, epsilon=None, at_server=False)
    binned = inputs.apply(features[-2:], [])
    assert binned[:, 0].tolist() == [254, 255]
    splits = inputs.splits.tolist()
    assert inputs.goes_left(binned)[:, [splits.index([0, 254, 1]), splits.index([0, 255, 0])]].tolist() == [
        [0, 1],
        [1, 0],
    ]


def test_the_candidates_are_exactly_the_splits_with_bins_on_both_sides():
    layout = Layout(np.array([3, 3, 1]), np.array([False, True, False]))
    assert layout.splits().tolist() == [[0, 1, 0], [0, 2, 0], [1, 1, 0], [1, 2, 0], [1, 1, 1]]


def test_a_column_about_a_few_rows_has_no_split():
    features = np.zeros((100, 3))
    features[:4, 0], features[:4, 1], features[:5, 2] = 1, np.nan, 1
    assert Bins.fit(features, 32).layout.counts.tolist() == [1, 1, 2]


def test_a_row_gets_the_same_randomised_bins_however_often_and_with_whomever_it_is_asked():
    features, ids = np.random.default_rng(0).integers(2, size=(4000, 3)) * 1.0, list(map(str, range(4000)))
    inputs = Candidates.fit(features, most=32, epsilon=1, at_server=False)
    drawn = inputs.apply(features, ids)
    assert np.mean(drawn == features) == pytest.approx(np.e / (1 + np.e), abs=0.02)
    assert (Candidates.from_state(inputs.state()).apply(features[::-7], ids[::-7]) == drawn[::-7]).all()
    other = Candidates.fit(features, most=32, epsilon=1, at_server=False).apply(features, ids)
    assert np.mean(other == drawn) < 0.65
