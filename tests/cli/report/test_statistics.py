import numpy as np
import pytest
from scipy.special import expit, ndtr
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from colonnade.report.charts import Line, line_chart
from colonnade.report.statistics import confusion_matrix, roc_curve
from colonnade_common.tasks import task_named
from colonnade_server.intervals import confidence_intervals


def binary_rows(generator, rows):
    """Margins are normal around ±1, so the true accuracy is Φ(1) and the true AUC is Φ(√2)."""
    labels = generator.integers(2, size=(rows, 1)).astype(float)
    return labels, expit(2 * labels - 1 + generator.normal(size=labels.shape))


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_the_roc_curve_equals_scikit_learns_with_and_without_ties(decimals):
    labels, scores = binary_rows(np.random.default_rng(decimals), 200)
    labels, scores = labels[:, 0], scores[:, 0].round(decimals)
    expected = metrics.roc_curve(labels, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc_curve(labels, scores), expected)


def test_the_confusion_matrix_equals_scikit_learns_when_a_class_is_absent():
    generator = np.random.default_rng(0)
    actual, scores = generator.integers(3, size=100), generator.random((100, 4))
    expected = metrics.confusion_matrix(actual, scores.argmax(axis=1), labels=range(4))
    np.testing.assert_array_equal(confusion_matrix(np.eye(4)[actual], scores), expected)


def test_intervals_hold_the_true_value_about_95_times_in_100():
    generator = np.random.default_rng(0)
    truth = {"accuracy": ndtr(1), "f1": ndtr(1), "auc": ndtr(2**0.5), "rmse": 1, "r2": 0.8}
    covered = []
    for _ in range(100):
        signal = 2 * generator.normal(size=(150, 1))
        intervals = confidence_intervals(task_named("binary"), *binary_rows(generator, 150))
        intervals |= confidence_intervals(
            task_named("regression"), signal + generator.normal(size=signal.shape), signal
        )
        covered.append([intervals[name][0] <= value <= intervals[name][1] for name, value in truth.items()])
    assert np.mean(covered, axis=0).min() >= 0.88
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_a_perfect_score_on_few_rows_still_has_an_interval():
    labels = np.arange(80.0)[:, None] % 2
    intervals = confidence_intervals(task_named("binary"), labels, labels)
    assert intervals["accuracy"] == pytest.approx(proportion_confint(80, 80, method="wilson"))
    assert intervals["auc"][0] < 0.99


@pytest.mark.parametrize(
    "values", [[0.0], [0.69, 0.69], [1e-9, 3e-9], [-4e7, 9e8], [1000.001, 1000.002], [-5.0, -5.0], [0.3, 0.7]]
)
def test_an_axis_encloses_any_values_with_a_few_distinct_ticks(values):
    ticks = line_chart([Line("", np.arange(len(values)), np.array(values))], "", "").y.ticks
    assert 2 <= len(set(ticks)) == len(ticks) <= 7
    assert ticks[0] <= min(values) + 1e-15 and max(values) <= ticks[-1] + 1e-15
