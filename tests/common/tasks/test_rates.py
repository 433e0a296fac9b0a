"""Counts and costs, against statsmodels, scikit-learn and XGBoost on the pooled table."""

import asyncio
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
import xgboost
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance

from colonnade_common.numeric.exponential import exponential
from colonnade_common.numeric.polynomials import COARSE, FINE
from colonnade_common.tasks import task_named
from colonnade_common.tasks.in_the_clear import judge_scores
from common.programs.problems import problem
from common.shares.harness import ANYTHING, plain
from insurance import FAMILIES, POWERS, motor_book, visits

WIDTHS = 2, 3, 3


@cache
def table(name, rows=6000):
    """Return the task, the columns, and the amounts beside their exposures."""
    if name == "visits":
        frame = visits()
        return "poisson", frame.drop(columns="visits").to_numpy(float), np.c_[frame["visits"], np.ones(len(frame))]
    book = motor_book(rows * (8 if name == "gamma" else 1))
    book = book[book["cost"] > 0].assign(years=lambda claimed: claimed["claims"]) if name == "gamma" else book
    labels = book[["claims" if name == "poisson" else "cost", "years"]].to_numpy(float)
    return name, book.drop(columns=["claims", "cost", "years"]).to_numpy(float), labels


@pytest.mark.parametrize(("precision", "error"), [(FINE, 3e-6), (COARSE, 6e-4)])
def test_the_exponential_has_a_relative_error_and_goes_straight_beyond_its_limit(precision, error):
    x = np.linspace(-30, 12, 4001)

    async def program(engine):
        shared = engine.input("server", lambda: x, x.shape, bits=24, bound=32)
        found = await exponential(shared, most=128, bits=36, precision=precision)
        return [await engine.open(value, to="everyone", what=ANYTHING) for value in found]

    value, integral = plain(program, ["server"])
    held = np.minimum(np.exp(x), 128)
    assert value == pytest.approx(held, rel=error, abs=2.0**-25)
    assert integral == pytest.approx(held * (1 + (x - np.log(128)).clip(0)), rel=3e-3, abs=2.0**-25)


def measured(task, labels, scores):
    return asyncio.run(judge_scores(task, labels, scores)).metrics


@pytest.mark.parametrize("power", [1, 1.01, 1.2, 1.5, 1.99, 2])
def test_metrics_equal_scikit_learn(power):
    random = np.random.default_rng(0)
    task = task_named({1: "poisson", 2: "gamma"}.get(power, "tweedie"), SimpleNamespace(tweedie_power=power))
    rates = random.gamma(3, size=200)
    amounts = random.gamma(2, rates) * ((random.random(200) < 0.5) | (power == 2))
    assert measured(task, np.c_[amounts, np.ones(200)], rates[:, None]) == pytest.approx(
        {
            "deviance": mean_tweedie_deviance(amounts, rates, power=power),
            "d2": d2_tweedie_score(amounts, rates, power=power),
            "actual_to_expected": amounts.sum() / rates.sum(),
        },
        rel=1e-3,
        abs=1e-3,
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["visits", "poisson", "gamma", "tweedie"])
def test_rate_ratios_equal_a_glm_with_estimated_dispersion(name):
    task, x, labels = table(name)
    fit, _, _ = problem("linear", task, x, labels, WIDTHS, train=len(x), settings={"l2": 0}).plain()
    pooled = sm.GLM(labels[:, 0], sm.add_constant(x), FAMILIES[task], exposure=labels[:, 1]).fit(scale="X2", tol=1e-12)
    effects = [effect for own in fit.summaries.values() for effect in own["effects"].values()]
    estimates, errors, ratios = np.transpose([[e["estimate"], e["std_error"], e["ratio"]] for e in effects])
    assert np.abs((estimates - pooled.params[1:]) / pooled.bse[1:]).max() < 0.01
    assert errors == pytest.approx(pooled.bse[1:], rel=0.01)
    assert ratios == pytest.approx(np.exp(estimates))


@pytest.mark.parametrize("name", ["visits", "tweedie"])
def test_the_penalty_is_scikit_learns(name):
    task, x, labels = table(name)
    x, labels = (x - x[:800].mean(0)) / x[:800].std(0), np.c_[labels[:, 0], np.ones(len(x))]
    _, _, margins = problem("linear", task, x[:900], labels[:900], WIDTHS, train=800, settings={"l2": 300}).plain()
    pooled = TweedieRegressor(power=POWERS[task], link="log", alpha=300 / 800, solver="newton-cholesky", tol=1e-10)
    assert np.exp(margins[:, 0]) == pytest.approx(pooled.fit(x[:800], labels[:800, 0]).predict(x[800:900]), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["visits", "poisson", "gamma", "tweedie"])
def test_trees_have_the_deviance_of_xgboost(name):
    task, x, labels = table(name, 20_000)
    train, settings = len(x) * 3 // 4, {"rounds": 40, "depth": 3}
    _, _, margins = problem("trees", task, x, labels, WIDTHS, train=train, settings=settings).plain()
    offsets = np.log(labels[:, 1] * task_named(task).average(labels[:train]))
    objective = "count:poisson" if task == "poisson" else f"reg:{task}"
    pooled = xgboost.XGBRegressor(objective=objective, n_estimators=40, max_depth=3, learning_rate=0.1, max_bin=32)
    pooled.fit(x[:train], labels[:train, 0], base_margin=offsets[:train])
    ours, theirs = (
        mean_tweedie_deviance(labels[train:, 0], expected, power=POWERS[task])
        for expected in (
            np.exp(margins[:, 0]) * labels[train:, 1],
            pooled.predict(x[train:], base_margin=offsets[train:]),
        )
    )
    print(name, ours / theirs)
    assert ours == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize(
    ("model", "settings"),
    [("linear", {}), ("trees", {"rounds": 5, "depth": 2}), ("splitnn", {"epochs": 4, "head": [8]})],
)
def test_the_curve_and_the_metrics_give_the_deviance_of_the_scores(name, model, settings):
    task, x, labels = table(name)
    x = (x - x.mean(0)) / x.std(0)
    # The validation rows are the test rows again.
    x, labels = (np.vstack([part[:2000], part[1500:2000]]) for part in (x, labels))
    posed = problem(model, task, x, labels, WIDTHS, train=1500, validation=500, settings=settings)
    fit, curve, margins = posed.plain()
    task = task_named(task)
    expected = measured(task, labels[2000:], task.predict(margins))
    assert posed.evaluate(fit)["test"].metrics == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert curve[-1]["validation_loss"] == pytest.approx(expected["deviance"], rel=0.01)


def test_shares_give_the_plain_fit_bit_for_bit():
    task, x, labels = table("tweedie")
    posed = problem("linear", task, x[:400], labels[:400], WIDTHS, train=380, settings={"l2": 0, "tolerance": 0.1})
    np.testing.assert_array_equal(posed.run().results["server"][2], posed.plain()[2])
