"""One real job for each model and each task with a log link, across three parties."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.metrics import mean_tweedie_deviance

from colonnade_common.errors import ConfigError, DataError
from insurance import FAMILIES, POWERS, motor_book, visits
from support import QUICK, federation


def dealt(frame, label, exposure=None):
    table = pl.from_pandas(frame).rename({label: "y"}).with_row_index("id")
    own = [name for name in table.columns if name not in ("id", "y", exposure)]
    return {
        "server": table.select("id", "y", *filter(None, [exposure]), *own[:2]),
        "lab": table.select("id", *own[2:5]),
        "bank": table.select("id", *own[5:]),
    }


def book(task, rows):
    frame = motor_book(rows * (20 if task == "gamma" else 1))
    frame = frame[frame.cost > 0].assign(years=lambda claimed: claimed.claims) if task == "gamma" else frame
    return frame.drop(columns="cost" if task == "poisson" else "claims"), "claims" if task == "poisson" else "cost"


@pytest.mark.slow
@pytest.mark.parametrize("task", ["poisson", "tweedie"])
def test_rate_ratios_equal_statsmodels(trial, tmp_path, task):
    frame, label = (visits(), "visits") if task == "poisson" else book(task, 8000)
    exposure = "years" if "years" in frame else None
    settings = {"job": {"model": "linear", "task": task, "test_fraction": 0, "baseline": False}, "linear.l2": 0}
    config = federation(dealt(frame, label, exposure), tmp_path)
    run = trial.run(config, out=tmp_path / "run", settings=settings | {"server.exposure": exposure})
    columns = sm.add_constant(frame.drop(columns=[label, *filter(None, [exposure])]))
    pooled = sm.GLM(frame[label], columns, FAMILIES[task], exposure=frame.get("years")).fit(scale="X2", tol=1e-12)
    effects = {name: e for own in run.parties.values() for name, e in own["linear"]["effects"].items()}
    assert len(effects) == 8
    for name, effect in effects.items():
        assert effect["estimate"] == pytest.approx(pooled.params[name], abs=0.01 * pooled.bse[name])
        assert effect["std_error"] == pytest.approx(pooled.bse[name], rel=0.01)
    assert "Rate ratio" in (run.folder / "server" / "report.html").read_text()


def _case(model, task, quick):
    return pytest.param(model, task, marks=[] if task == quick else [pytest.mark.slow])


@pytest.mark.parametrize(
    ("model", "task"),
    [
        _case(model, task, quick)
        for model, quick in zip(QUICK, ("gamma", "tweedie", "poisson"), strict=True)
        for task in POWERS
    ],
)
def test_scoring_gives_the_expected_amount_for_each_rows_exposure(trial, tmp_path, model, task):
    frame, label = book(task, 600)
    config = federation(dealt(frame, label, "years"), tmp_path)
    run = trial.run(
        config, out=tmp_path / "run", settings=QUICK[model] | {"job.task": task, "server.exposure": "years"}
    )
    tested = pl.read_csv(run.folder / "server" / "predictions.csv")
    deviance = mean_tweedie_deviance(tested["label"], tested["prediction"], power=POWERS[task])
    assert run.summary["test"]["deviance"] == pytest.approx(deviance, rel=5e-3)
    ratio = tested["label"].sum() / tested["prediction"].sum()
    assert run.summary["test"]["actual_to_expected"] == pytest.approx(ratio, rel=5e-3)
    scored = trial.predict(config, model=run.folder)
    np.testing.assert_allclose(scored["prediction"], scored["score"] * frame["years"].to_numpy(), rtol=1e-6)
    np.testing.assert_allclose(scored["prediction"].gather(tested["id"]), tested["prediction"], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "settings", "error", "message"),
    [
        ({}, {}, DataError, 'as a count has. For counts, set job.task = "poisson"'),
        ({}, {"server.exposure": "years"}, ConfigError, "exposure"),
        ({}, {"job.task": "gamma"}, DataError, "only positive numbers"),
        ({"claims": -1}, {"job.task": "poisson"}, DataError, "no negative number"),
        ({"years": 0}, {"job.task": "poisson", "server.exposure": "years"}, DataError, "a number above 0"),
    ],
)
def test_labels_and_exposures_that_suit_no_rate_are_refused(trial, tmp_path, change, settings, error, message):
    frame, label = book("poisson", 600)
    frame.loc[0, label] = 2
    for name, value in change.items():
        frame.loc[1, name] = value
    with pytest.raises(error, match=message):
        trial.run(federation(dealt(frame, label, "years"), tmp_path), out=tmp_path / "run", settings=settings)
