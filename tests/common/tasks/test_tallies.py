"""Metrics, intervals, curves and thresholds on shares, against scikit-learn, statsmodels and the bootstrap."""

import asyncio
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr, softmax
from scipy.stats import ks_2samp
from sklearn import metrics
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.proportion import proportion_confint

from colonnade_common.models.curve import VALIDATION_CLAMPED
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.roles import Plain
from colonnade_common.tasks import task_named
from colonnade_common.tasks.in_the_clear import judge_scores
from colonnade_common.tasks.spec import JUDGING
from colonnade_common.tasks.tally import MARGIN_BITS, Scope, Truth
from colonnade_common.tasks.task import Coding
from colonnade_common.tasks.thresholds import Sensitivity
from common.programs.problems import problem
from common.shares.harness import names, plain, real, run

TASKS = ["binary", "multiclass", "multilabel", "regression", "poisson", "gamma", "tweedie", "survival"]


def drawn(name, rows, seed=0):
    """Return labels, and the margins of a fair model of them."""
    random = np.random.default_rng(seed)
    margins = random.normal(size=(rows, 3 if name.startswith("multi") else 1))
    exposures = random.uniform(0.2, 3, size=(rows, 1))
    means, ends = exposures * np.exp(margins / 2), random.exponential(np.exp(-margins))
    return {
        "binary": lambda: ((margins - 1 > random.logistic(size=margins.shape)) * 1.0, margins - 1),
        "multiclass": lambda: (np.eye(3)[(2 * margins + random.gumbel(size=margins.shape)).argmax(1)], 2 * margins),
        "multilabel": lambda: ((margins > random.logistic(size=(rows, 1))) * 1.0, margins),
        "regression": lambda: (margins + random.normal(size=margins.shape), margins),
        "poisson": lambda: (np.c_[random.poisson(means), exposures], margins / 2),
        "gamma": lambda: (np.c_[random.gamma(2, means / 2), exposures], margins / 2),
        "tweedie": lambda: (np.c_[random.gamma(random.poisson(means)), exposures], margins / 2),
        "survival": lambda: (np.c_[ends < exposures, np.minimum(ends, exposures).round(2)], margins),
    }[name]()


def reference(name, labels, scores):
    y, score = labels[:, 0], scores[:, 0]
    if name == "binary":
        tenths = pd.Series(y - score).groupby(np.ceil(score * 10))
        return {
            "accuracy": np.mean(y == (score > 0.5)),
            "f1": metrics.f1_score(y, score > 0.5),
            "auc": metrics.roc_auc_score(y, score),
            "sensitivity": np.mean(score[y == 1] > 0.5),
            "specificity": np.mean(score[y == 0] <= 0.5),
            "pr_auc": metrics.average_precision_score(y, score),
            "ks": ks_2samp(score[y == 1], score[y == 0], method="asymp").statistic,
            "brier": np.mean((y - score) ** 2),
            "calibration_error": tenths.sum().abs().sum() / len(y),
            "gini": 2 * metrics.roc_auc_score(y, score) - 1,
        }
    if name.startswith("multi"):
        decided = scores == scores.max(1, keepdims=True) if name == "multiclass" else scores > 0.5
        right = (labels == decided).all(1) if name == "multiclass" else labels == decided
        f1 = metrics.f1_score(labels, decided, average="macro")
        return {"accuracy": right.mean(), "f1": f1, "auc": metrics.roc_auc_score(labels, scores)}
    if name == "regression":
        return {"rmse": metrics.root_mean_squared_error(y, score), "r2": metrics.r2_score(y, score)}
    times = labels[:, 1]
    if name == "survival":
        first = (y[:, None] == 1) & ((times[:, None] < times) | ((times[:, None] == times) & (y == 0)))
        return {"c_index": np.mean(np.sign(score[:, None] - score)[first]) / 2 + 0.5}
    power = {"poisson": 1, "gamma": 2, "tweedie": 1.5}[name]
    plain_rate = (y @ times ** (1 - power)) / (times ** (2 - power)).sum()
    deviance, unexplained = (
        metrics.mean_tweedie_deviance(y, times * rate, power=power) for rate in (score, plain_rate)
    )
    return {"deviance": deviance, "d2": 1 - deviance / unexplained, "actual_to_expected": y.sum() / (times @ score)}


def judged(name, labels, margins, **options):
    task = task_named(name)
    return asyncio.run(judge_scores(task, labels, task.predict(margins), **options))


def assert_is_true(found, expected):
    """Within 0.002, or a tenth of the standard error."""
    assert found.metrics.keys() == expected.keys()
    for name, value in expected.items():
        low, high = found.intervals.get(name, (0, 0))
        assert found.metrics[name] == pytest.approx(value, abs=max(0.002, (high - low) / 40)), name


@pytest.mark.parametrize("rows", [45, 700, 9000])
@pytest.mark.parametrize("name", TASKS)
def test_metrics_are_scikit_learns(name, rows):
    labels, margins = drawn(name, min(rows, 2500) if name == "survival" else rows)
    assert_is_true(
        judged(name, labels, margins, in_full=True), reference(name, labels, task_named(name).predict(margins))
    )


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("kind", ["ties", "narrow", "wide", "rare", "constant"])
def test_the_order_holds_at_any_spread_of_scores(kind, rows):
    labels, margins = drawn("binary", rows)
    if kind == "rare":
        labels *= margins > 0.8
    margins = {"ties": margins.round(), "narrow": margins / 300 - 2, "wide": margins * 6, "constant": 0 * margins}.get(
        kind, margins
    )
    assert_is_true(judged("binary", labels, margins, in_full=True), reference("binary", labels, expit(margins)))


def test_confident_classes_keep_their_order():
    labels, margins = drawn("multiclass", 2000)
    expected = reference("multiclass", labels, softmax(2.5 * margins, axis=1))
    assert judged("multiclass", labels, 2.5 * margins).metrics == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("name", TASKS)
def test_some_of_the_rows_are_judged_as_if_they_were_all(name):
    labels, margins = drawn(name, 400)
    among = np.arange(400) % 3 == 0
    expected = reference(name, labels[among], task_named(name).predict(margins[among]))
    errors = judged(name, labels[among], margins[among], in_full=True).intervals
    assert_is_true(replace(judged(name, labels, margins, among=among), intervals=errors), expected)
    judged(name, labels, margins, among=among & False)


def program_of(name, labels, margins, coding=None, **scope):
    tally = task_named(name).tally(Scope(*margins.shape, **scope))
    return tally, lambda engine: type(tally)(tally.task, tally.scope).judge(
        real(engine, margins, MARGIN_BITS, 2**24), Truth(labels, coding or Coding()) if engine.holds("server") else None
    )


@pytest.mark.parametrize(("name", "rows"), [*((name, 60) for name in TASKS), ("binary", 300), ("multiclass", 300)])
def test_parties_find_what_the_plain_role_does_in_the_bits_that_were_declared(name, rows):
    tally, program = program_of(name, *drawn(name, rows), errors=True, curves=True)
    disclosures, declared = Disclosures(JUDGING), Counter()
    expected = asyncio.run(program(Plain(["server"], disclosures)))
    assert run(program, names(2), declared=JUDGING).results == {"server": expected, "c1": None, "helper": None}
    for shown in tally.shows():
        declared[shown.what.what] += shown.bits
    assert {entry["what"]: entry["bits"] for entry in disclosures.summary()} == +declared


def test_an_extreme_label_counts_in_full():
    labels, margins = drawn("regression", 300)
    labels[7] = 1e7
    found = plain(program_of("regression", labels, margins, errors=True)[1], declared=JUDGING).metrics
    assert found == pytest.approx(reference("regression", labels, margins), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("label", [1, 1e7])
def test_the_validation_loss_is_never_that_of_labels_that_the_fit_cut(label):
    x = np.random.default_rng(0).normal(size=(120, 3))
    y = np.where(np.arange(120) == 100, label, x.sum(axis=1))
    fit, curve, _ = problem("linear", "regression", x[:, :2], y, [1, 1], train=80, validation=40).plain()
    assert "train_loss" in curve[-1] and ("validation_loss" in curve[-1]) == (label == 1)
    assert (VALIDATION_CLAMPED in fit.notes["server"]) == (label != 1)


@pytest.mark.parametrize(("name", "margin"), [("regression", 1e5), ("poisson", 12), ("gamma", -12), ("binary", 500)])
def test_a_metric_of_predictions_out_of_reach_is_null_and_says_why(name, margin):
    labels, margins = drawn(name, 300)
    margins[: 100 if name == "binary" else 1] = margin
    found = plain(program_of(name, labels, margins, errors=True, curves=True)[1], declared=JUDGING)
    assert found.metrics["auc" if name == "binary" else next(iter(found.metrics))] is None
    assert "null" in found.notes[0]


def test_the_deviance_of_large_counts_is_true_or_null():
    random = np.random.default_rng(0)
    for size, is_null in (300, False), (1e7, True):
        margins = np.log(size) + random.normal(size=(500, 1)) / 3
        labels = np.c_[random.poisson(np.exp(margins)), np.ones(500)]
        found, expected = judged("poisson", labels, margins), reference("poisson", labels, np.exp(margins))
        assert (found.metrics["deviance"] is None) == is_null
        assert all(value in (None, pytest.approx(expected[key], rel=3e-3)) for key, value in found.metrics.items())
        assert bool(found.notes) == is_null


def test_rows_of_one_class_have_no_auc():
    found = judged("binary", np.zeros((60, 1)), drawn("binary", 60)[1], in_full=True)
    assert [name for name, value in found.metrics.items() if value is None] == [
        "auc",
        "sensitivity",
        "pr_auc",
        "ks",
        "gini",
    ]
    assert found.curves["operating_points"] is None and not found.notes


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_intervals_are_as_wide_as_the_bootstraps(name):
    labels, margins = drawn(name, 600)
    scores, random = task_named(name).predict(margins), np.random.default_rng(1)
    draws = [reference(name, labels[rows], scores[rows]) for rows in random.integers(600, size=(150, 600))]
    found = judged(name, labels, margins, in_full=True)
    assert found.intervals.keys() == found.metrics.keys()
    for metric, error in pd.DataFrame(draws).std().items():
        low, high = found.intervals[metric]
        assert low < found.metrics[metric] < high
        assert 0.75 < (high - low) / (2 * 1.96 * error) < (1.7 if metric == "calibration_error" else 1.3), metric


@pytest.mark.slow
def test_intervals_hold_the_true_value_about_95_times_in_100():
    random, covered = np.random.default_rng(0), []
    truth = {"accuracy": ndtr(1), "f1": ndtr(1), "auc": ndtr(2**0.5), "rmse": 1, "r2": 0.8}
    for _ in range(100):
        labels, signal = random.integers(2, size=(150, 1)) * 1.0, 2 * random.normal(size=(150, 1))
        found = judged("binary", labels, 2 * labels - 1 + random.normal(size=(150, 1)), in_full=True).intervals
        found |= judged("regression", signal + random.normal(size=(150, 1)), signal, in_full=True).intervals
        covered.append([found[name][0] <= value <= found[name][1] for name, value in truth.items()])
    assert np.mean(covered, axis=0).min() >= 0.88
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_a_perfect_score_on_few_rows_still_has_an_interval():
    labels = np.arange(80.0)[:, None] % 2
    found = judged("binary", labels, 20 * labels - 10, in_full=True).intervals
    assert found["accuracy"] == pytest.approx(proportion_confint(80, 80, method="wilson"))
    assert found["auc"][0] < 0.99


@pytest.mark.parametrize(
    ("rows", "decimals", "steps"), [(19, 9, 0), (100, 9, 10), (100, 0, 3), (3000, 9, 20), (3000, 0, 4)]
)
def test_a_curve_has_steps_of_ten_rows_or_more_that_lie_on_the_true_curve(rows, decimals, steps):
    labels, margins = drawn("binary", rows)
    margins = margins.round(decimals)
    curves, order = judged("binary", labels, margins, in_full=True).curves, np.argsort(margins[:, 0])
    y, scores = labels[order, 0], expit(margins[order, 0])
    assert curves["confusion"] == metrics.confusion_matrix(y, scores > 0.5).tolist()
    sizes = [step["rows"] for step in curves["calibration"] or []]
    assert steps <= len(sizes) <= 20 * bool(steps) and min(sizes, default=10) >= 10 and sum(sizes) == rows * bool(steps)
    starts = np.cumsum([0, *sizes])
    for step, point, start in zip(
        curves["calibration"] or [], (curves["operating_points"] or [])[::-1], starts, strict=False
    ):
        own = slice(start, start + step["rows"])
        assert (step["predicted"], step["observed"]) == pytest.approx((scores[own].mean(), y[own].mean()), rel=0.015)
        assert (point["sensitivity"], point["precision"]) == pytest.approx(
            (y[start:].sum() / y.sum(), y[start:].mean())
        )
        assert not start or point["threshold"] == pytest.approx(scores[start], rel=0.02)


def test_each_class_has_its_counts_and_its_curve():
    labels, margins = drawn("multiclass", 500)
    curves = judged("multiclass", labels, margins, in_full=True).curves
    matrix = metrics.confusion_matrix(labels.argmax(1), margins.argmax(1))
    assert curves["confusion"] == matrix.tolist()
    for k, own in enumerate(curves["by_class"]):
        assert [own["found"], own["found"] + own["missed"]] == [matrix[k, k], matrix[k].sum()]
        false, true, _ = metrics.roc_curve(labels[:, k], softmax(margins, axis=1)[:, k], drop_intermediate=False)
        assert len(own["operating_points"]) == 10
        for point in own["operating_points"]:
            assert np.hypot(1 - false - point["specificity"], true - point["sensitivity"]).min() < 1e-9


@pytest.mark.parametrize("name", ["regression", "poisson"])
def test_labels_are_averaged_by_tenths_of_the_prediction(name):
    labels, margins = drawn(name, 200)
    scores, exposures = task_named(name).predict(margins)[:, 0], labels[:, 1] if name == "poisson" else np.ones(200)
    steps = judged(name, labels, margins, in_full=True).curves["by_prediction"]
    for step, rows in zip(steps, np.argsort(scores).reshape(10, 20), strict=True):
        expected = np.array([scores[rows] @ exposures[rows], labels[rows, 0].sum()]) / exposures[rows].sum()
        assert [step["predicted"], step["observed"]] == pytest.approx(expected, rel=0.01, abs=0.002)


def test_survival_by_thirds_of_risk_is_close_to_kaplan_and_meiers():
    labels, risks = drawn("survival", 900)
    thirds = judged("survival", labels, risks, in_full=True).curves["by_risk"]
    for third, rows in zip(
        thirds, np.split(np.argsort(risks[:, 0]), np.cumsum([own["rows"] for own in thirds[:2]])), strict=True
    ):
        fit = SurvfuncRight(labels[rows, 1], labels[rows, 0])
        expected = fit.surv_prob[np.searchsorted(fit.surv_times, third["times"][:-1], side="right") - 1]
        assert third["survival"][:-1] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(("rows", "decimals"), [(150, 9), (150, 0), (2000, 9), (2000, 0)])
@pytest.mark.parametrize("rule", ["f1", "youden", Sensitivity(sensitivity=0.9)])
def test_a_rule_finds_the_best_threshold(rule, rows, decimals):
    labels, margins = drawn("binary", rows)
    margins, tally = margins.round(decimals), task_named("binary").tally(Scope(rows, 1))
    chosen = plain(lambda e: tally.threshold(rule, real(e, margins, MARGIN_BITS, 64), Truth(labels)), declared=JUDGING)
    y, scores = labels[:, 0], expit(margins[:, 0])

    def quality(threshold):
        found, decided = y[scores > threshold].sum(), (scores > threshold).sum()
        return SimpleNamespace(
            f1=2 * found / (decided + y.sum()),
            youden=found / y.sum() - (decided - found) / (1 - y).sum(),
            fewest=-decided / rows if found >= 0.9 * y.sum() else -2,
        )

    name = rule if isinstance(rule, str) else "fewest"
    best = max(getattr(quality(threshold), name) for threshold in np.unique(scores) - 1e-9)
    assert getattr(quality(chosen), name) == pytest.approx(best, abs=0.005)  # the rows of a bin go together
