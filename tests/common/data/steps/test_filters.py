import numpy as np
import pandas as pd
import pytest
from feature_engine.selection import SmartCorrelatedSelection
from scipy.stats import entropy
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import normalized_mutual_info_score

from colonnade_common.data.steps import CorrelationFilter, EntropyFilter, MiFilter, blocks, filters
from colonnade_common.data.steps.information import BinnedColumns, quantile_bins


def related_columns(seed, rows=400, columns=14):
    random = np.random.default_rng(seed)
    sources = random.normal(size=(rows, 3))[:, random.integers(3, size=columns)]
    noise = random.normal(size=(rows, columns)) * random.uniform(0.01, 0.8, columns)
    return pd.DataFrame(sources * random.choice([-1, 1], columns) + noise).add_prefix("x")


def kept(step, table):
    return list(step.fit(table).get_feature_names_out())


def kept_by_feature_engine(table, threshold):
    dropped = SmartCorrelatedSelection(threshold=threshold, selection_method="missing_values").fit(table)
    return [name for name in table if name not in dropped.features_to_drop_]


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.95])
def test_correlation_filter_equals_feature_engine_on_breast_cancer(threshold):
    table = load_breast_cancer(as_frame=True).data
    assert kept(CorrelationFilter(threshold), table) == kept_by_feature_engine(table, threshold)


@pytest.mark.parametrize("seed", range(8))
def test_correlation_filter_equals_feature_engine_with_missing_cells_and_small_blocks(seed, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(filters, "_CORRELATIONS_AT_ONCE", 50)
    random = np.random.default_rng(seed)
    table = related_columns(seed).assign(constant=0.1) + 1000
    holes = random.random(table.shape) < random.choice([0, 0.1, 0.5], table.shape[1])
    holes[:256] = False  # one block of rows is complete, the other is not
    table = table.mask(holes)
    assert kept(CorrelationFilter(), table) == kept_by_feature_engine(table, 0.8)


def test_a_removed_column_removes_nothing():
    a, c = np.random.default_rng(0).normal(size=(2, 2000))
    assert kept(CorrelationFilter(0.6), pd.DataFrame({"a": a, "between": a + c, "c": c})) == ["a", "c"]


@pytest.mark.parametrize("seed", range(3))
def test_mi_filter_equals_a_walk_on_scikit_learns_mutual_information(seed):
    table = related_columns(seed, columns=9)
    table["flag"] = (table.x0 > 1.9).astype(float)
    table.insert(0, "coarse", table.x1.round().clip(-2, 2))
    bins = table.apply(lambda column: pd.qcut(column, 10, labels=False) if column.nunique() > 10 else column)
    scores = bins.corr(lambda a, b: normalized_mutual_info_score(a.astype(int), b.astype(int)))
    binned = BinnedColumns(table.to_numpy(), quantile_bins, 10)
    everyone = np.arange(table.shape[1])
    measured = [binned.normalised_mutual_information(column, everyone) for column in everyone]
    np.testing.assert_allclose(measured, scores, atol=1e-9)

    expected = []
    for name in sorted(table, key=lambda name: -round(entropy(bins[name].value_counts()), 9)):
        if all(scores.loc[name, leader] <= 0.3 for leader in expected):
            expected.append(name)
    assert 1 < len(expected) < table.shape[1]
    assert set(kept(MiFilter(0.3), table)) == set(expected)


def test_mi_filter_sees_a_dependence_that_correlation_misses():
    x = np.tile(np.arange(-4.0, 5), 20)
    table = pd.DataFrame({"square": x**2, "x": x})
    assert kept(MiFilter(), table) == ["x"]
    assert kept(CorrelationFilter(), table) == ["square", "x"]


def test_mi_filter_does_not_take_shared_gaps_for_shared_information():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 2)), columns=["a", "b"])
    table["copy"] = table.a
    table.iloc[200:] = np.nan
    assert kept(MiFilter(), table) == ["a", "b"]


# With 8 equal-width bins these hold 0, 1, 3, 2 and 0.544 bits. The outlier puts the rest of its column in one bin.
WORKED = pd.DataFrame(
    {
        "constant": [5.0] * 8,
        "halves": [0, 0, 0, 0, 1, 1, 1, 1],
        "eighths": [0, 1, 2, 3, 4, 5, 6, 7],
        "quarters": [0, 0, 1, 1, 2, 2, 3, 3],
        "outlier": [1, 2, 3, 4, 5, 6, 7, 1000],
        "mostly_missing": [0, 1, 2, *[np.nan] * 5],
    }
)


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [  # the running shares of 6.544 bits are 0.458, 0.764, 0.917 and 1
        (0.45, ["eighths"]),
        (0.75, ["eighths", "quarters"]),
        (0.77, ["halves", "eighths", "quarters"]),
        (1.0, ["halves", "eighths", "quarters", "outlier"]),
    ],
)
def test_entropy_filter_keeps_the_shortest_prefix_in_a_worked_case(threshold, expected):
    assert kept(EntropyFilter(threshold, bins=8), WORKED) == expected


def test_entropy_filter_ranks_a_mostly_missing_column_when_allowed_to():
    assert kept(EntropyFilter(bins=8, max_missing=0.7), WORKED) == ["eighths", "quarters", "mostly_missing"]


@pytest.mark.parametrize("step", [MiFilter(), CorrelationFilter(), EntropyFilter()], ids=repr)
def test_filters_choose_the_same_columns_after_standardising(step):
    table = (related_columns(1) * 3).round()
    assert kept(step, ((table - table.mean()) / table.std()).astype(np.float32)) == kept(step, table)
