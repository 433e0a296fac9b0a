import numpy as np
import pytest
from scipy.stats import rankdata, zscore
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from colonnade_common.config.steps import BinSettings, QuantileSettings
from colonnade_common.data.steps import StepChain
from colonnade_common.storage.state import from_bytes, to_bytes


def fitted(step, matrix):
    chain = StepChain.fit([step], matrix, [f"x{n}" for n in range(matrix.shape[1])], seed=0)
    return StepChain.from_state(from_bytes(to_bytes(chain.state())))


def test_quantile_gives_scipys_ranks_and_holds_new_values_to_the_ends():
    random = np.random.default_rng(0)
    matrix = np.column_stack([random.lognormal(0, 3, 200), random.integers(4, size=200)])
    chain = fitted(QuantileSettings(), matrix)
    expected = zscore(rankdata(matrix, axis=0))
    assert chain.transform(matrix) == pytest.approx(expected)
    beyond = chain.transform(np.array([[1e20, np.nan]]))[0]
    assert beyond[0] == pytest.approx(expected[:, 0].max()) and np.isnan(beyond[1])


def test_bin_puts_each_row_in_one_of_even_bins_or_among_the_missing():
    column = np.append(np.random.default_rng(0).lognormal(0, 3, 400), [np.nan] * 20)
    chain = fitted(BinSettings(bins=4), matrix := np.column_stack([column, np.arange(420) % 2]))
    assert chain.names == ["x0#1", "x0#2", "x0#3", "x0#4", "x0#missing", "x1"]
    marks = chain.transform(matrix)[:, :5] > 0
    assert (marks.sum(axis=1) == 1).all()
    assert marks.sum(axis=0) == pytest.approx([100, 100, 100, 100, 20], abs=1)


@pytest.mark.parametrize("step", [QuantileSettings(), BinSettings()], ids=lambda step: step.step)
def test_either_step_frees_a_linear_model_from_long_tails(step):
    random = np.random.default_rng(0)
    causes = random.normal(size=(8000, 4))
    labels = causes.sum(axis=1) + random.logistic(size=8000) > 2
    (x, unseen), (y, truth) = np.split(np.exp(4 * causes), 2), np.split(labels, 2)
    best = roc_auc_score(truth, causes[4000:].sum(axis=1))

    def auc(transform):
        model = LogisticRegression(max_iter=1000).fit(np.nan_to_num(transform(x)), y)
        return roc_auc_score(truth, model.decision_function(np.nan_to_num(transform(unseen))))

    assert auc(lambda rows: (rows - np.nanmean(x, 0)) / np.nanstd(x, 0)) < best - 0.08
    assert auc(fitted(step, x).transform) > best - 0.02
