"""Optional clients, and the server's own model as a fallback."""

import numpy as np
import polars as pl
import pytest
import xgboost
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from colonnade import ConfigError
from colonnade_common.models.parts import load_part
from common.programs.select.pooled import federation
from support import QUICK

TRAIN = 600


def study():
    """The client holds about half of the people, and those whom it lacks are far more often positive."""
    random = np.random.default_rng(0)
    x, held = random.normal(size=(900, 4)), random.random(900) < 0.5
    y = (random.random(900) < expit(x[:, 0] + np.where(held, 2 * x[:, 2] - 1.5, 1.5))).astype(int)
    config = federation(x, y, (2, 2), train=TRAIN)
    client, server = config["clients"]["a"], config["server"]
    client["data"] = client["predict_data"] = client["data"].sort("id").filter(held)
    client["optional"], server["predict_data"] = True, server["data"][TRAIN:]
    return config, np.where(held[:, None] | (np.arange(4) < 2), x, np.nan), y, held


def test_a_linear_model_is_the_pooled_one_with_a_column_for_absence(trial, tmp_path):
    config, x, y, held = study()
    run = trial.run(config, out=tmp_path, record=True, settings={"linear.l2": 0, "linear.missing": "mean"})
    z = np.c_[np.where(np.isnan(x), np.nanmean(x, axis=0), x), ~held]
    pooled = LogisticRegression(C=np.inf, tol=1e-10).fit(z[:TRAIN], y[:TRAIN])
    expected, present = pooled.predict_proba(z[TRAIN:])[:, 1], held[TRAIN:]
    assert run.predictions["score"].to_numpy() == pytest.approx(expected, abs=1e-4)
    assert run.predictions["status"].to_list() == np.where(present, "ok", "partial").tolist()
    assert run.parties["a"]["linear"]["effects"]["(absent)"]["estimate"] == pytest.approx(pooled.coef_[0, -1], abs=5e-3)
    assert run.summary["optional"]["held"]["a"] == held.sum()
    for status, rows in {"ok": present, "partial": ~present}.items():
        found = run.summary["optional"][status]
        assert found["rows"] == rows.sum()
        assert found["test"]["auc"] == pytest.approx(roc_auc_score(y[TRAIN:][rows], expected[rows]), abs=1e-3)
        assert f"{found['test']['auc']:.3f}" in run.report.read_text().partition('id="optional"')[2]
    assert f"Of 900 IDs, a holds {held.sum()}. Since a is optional," in run.report.read_text()
    sent = b"".join(m.SerializeToString() for sender in ("server", "helper") for m in run.received("a", sender))
    assert not any(f"r{row:06}".encode() in sent for row in np.flatnonzero(~held)[:20])


@pytest.mark.slow
@pytest.mark.parametrize("model", ["trees", "splitnn"])
def test_the_other_models_learn_what_absence_means_and_score_as_they_tested(trial, tmp_path, model):
    config, x, y, held = study()
    settings = {"trees.rounds": 8, "trees.depth": 2, "trees.learning_rate": 0.5} | QUICK["splitnn"]
    run = trial.run(config, out=tmp_path, settings=settings | {"job.model": model, "splitnn.epochs": 30}, report=False)
    pooled = xgboost.XGBClassifier(n_estimators=8, max_depth=2, learning_rate=0.5, n_jobs=1).fit(x[:TRAIN], y[:TRAIN])
    assert run.summary["test"]["auc"] > roc_auc_score(y[TRAIN:], pooled.predict_proba(x[TRAIN:])[:, 1]) - 0.03
    assert run.predictions.filter(status="partial")["score"].mean() == pytest.approx(y[~held].mean(), abs=0.1)
    assert trial.predict(config, model=run).equals(run.predictions.drop("label"))

    config["clients"]["a"]["predict_data"] = config["clients"]["a"]["data"].head(100)  # training rows alone
    assert set(trial.predict(config, model=run)["status"]) == {"partial"}


def test_an_optional_client_needs_a_sealed_job_without_selection(trial, tmp_path):
    with pytest.raises(ConfigError, match=r"an optional client (needs|cannot).* at a"):
        trial.run(study()[0], out=tmp_path, settings={"select.alpha": 0.05})


@pytest.mark.slow
@pytest.mark.parametrize("own_columns", [2, 0])
def test_a_row_that_a_required_client_lacks_falls_back_to_the_servers_own_model(trial, tmp_path, own_columns):
    config, _, y, held = study()
    config["clients"]["a"]["optional"], config["job"]["baseline"] = False, True
    config["server"]["exclude"] = ["x0", "x1"][own_columns:]
    run = trial.run(config, out=tmp_path)
    plain, helped = (trial.predict(config, model=run, fallback=fallback) for fallback in (False, True))
    present = held[TRAIN:]
    assert plain["status"].to_list() == np.where(present, "ok", "unmatched").tolist()
    assert helped["status"].to_list() == np.where(present, "ok", "fallback").tolist()
    assert helped.filter(present).equals(plain.filter(present))
    scores, truth, judged = helped.filter(~present)["score"].to_numpy(), y[TRAIN:][~present], run.summary["fallback"]
    assert scores.mean() == pytest.approx(truth.mean(), abs=0.08)
    assert judged["means"]["baseline"] < truth.mean() - 0.3
    assert judged["means"]["fallback"] == pytest.approx(scores.mean())
    assert judged["test"]["auc"] == pytest.approx(roc_auc_score(truth, scores), abs=0.002)
    page = run.report.read_text()
    assert f"judged on {len(truth)} unmatched test rows" in page and "not like the others" in page
    assert run.summary["coverage"]["clients"]["a"]["rate"] == held.mean()


def test_a_batch_in_which_nobody_matches_is_unmatched_and_a_model_without_a_baseline_has_no_fallback(trial, tmp_path):
    config = study()[0]
    config["clients"]["a"]["optional"] = False
    run = trial.run(config, out=tmp_path / "run", report=False)
    config["server"]["predict_data"] = config["server"]["predict_data"].with_columns(id="new-" + pl.col("id"))
    scores = trial.predict(config, model=run, out=tmp_path / "scores.csv")
    assert scores.columns == ["id", "status", "prediction", "score"]
    assert set(scores["status"]) == {"unmatched"} and scores["score"].null_count() == len(scores) == 300
    assert "No row was scored with the clients" in (tmp_path / "scores.summary.json").read_text()
    with pytest.raises(ConfigError, match="--fallback needs the server's own model"):
        trial.predict(config, model=run, fallback=True)


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_absent_rows_do_not_hide_that_a_column_marks_two_people(trial, tmp_path, model):
    config = study()[0]
    client = config["clients"]["a"]
    client["data"] = client["data"].with_columns(flag=(pl.int_range(pl.len()) < 2).cast(int))
    run = trial.run(config, out=tmp_path, settings=QUICK[model], report=False)
    if model == "linear":
        assert [name for name, value in run.parties["a"][model]["coefficients"].items() if value is None] == ["flag"]
    else:
        assert load_part(tmp_path / "a", party="a").state["inputs"]["bins"]["counts"][2] == 2  # present, or missing
