"""The server's own model, for the people whom a client lacks."""

import asyncio

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from colonnade_common.config.links import SERVER
from colonnade_common.data.tables import read_table
from colonnade_common.federation.schema import Federation, SeededJob
from colonnade_common.models.parts import load_part
from colonnade_common.tasks import task_named
from colonnade_server.calibration import shift_for
from colonnade_server.labels.unmatched import divide_unmatched
from colonnade_server.scorer import Scorer

ROWS = 600
HELD = np.arange(ROWS) % 2 == 0


def divided(server_table, columns, job, held=HELD, **server):
    table = server_table(columns, job, **server)
    sample = table.sample(cohort := np.flatnonzero(held), split_seed=0)
    return sample, divide_unmatched(SeededJob(**job), table, cohort, sample)


def test_each_unmatched_row_has_one_use_and_a_group_stays_on_its_side(server_table):
    groups = np.arange(ROWS) // 6
    ids = [None if row % 50 == 1 else f"p{row}" for row in range(ROWS)]
    held = HELD & (groups < 60)
    sample, others = divided(server_table, {"id": ids, "y": groups % 2, "at": groups}, {"group": "at"}, held)
    assert sorted([*others.train, *others.calibration, *others.test]) == np.flatnonzero(~held).tolist()
    learnt = {*groups[sample.rows.train], *groups[others.train], *groups[others.calibration]}
    assert not learnt & {*groups[sample.rows.test], *groups[others.test]}
    _, others = divided(server_table, {"y": groups % 2}, {}, held)
    assert len(others.test) / (~held).sum() == pytest.approx(0.2, abs=0.05)


def test_few_unmatched_rows_all_train_and_a_class_that_the_cohort_lacks_is_left_out(server_table):
    labels, held = ["d"] * 5 + (["a", "b", "c"] * ROWS)[5:ROWS], np.arange(ROWS) >= 45
    _, others = divided(server_table, {"y": labels}, {"test_fraction": 0}, held)
    assert (others.train.tolist(), len(others.calibration), others.unknown) == (list(range(5, 45)), 0, 5)


@pytest.mark.parametrize("name", ["binary", "poisson", "regression"])
def test_the_shift_of_many_rows_is_the_intercept_beside_an_offset(name):
    random, task = np.random.default_rng(0), task_named(name)
    margins, years = random.normal(-1, 1, 20_000), random.uniform(0.1, 2, 20_000)
    labels, family, offset = {
        "binary": ([random.random(20_000) < expit(margins + 1)], sm.families.Binomial(), margins),
        "poisson": (
            [random.poisson(years * np.exp(margins + 1)), years],
            sm.families.Poisson(),
            margins + np.log(years),
        ),
        "regression": ([random.normal(margins + 1)], sm.families.Gaussian(), margins),
    }[name]
    labels, ones = np.column_stack(labels).astype(float), np.ones(20_000)
    expected = sm.GLM(labels[:, 0], ones, family, offset=offset).fit().params
    assert shift_for(task, labels, ones, margins[:, None], labels) == pytest.approx(expected, abs=0.002)


def test_the_shift_gives_each_of_several_classes_its_share():
    random, task = np.random.default_rng(0), task_named("multiclass")
    margins, labels = random.normal(size=(20_000, 3)), np.eye(3)[random.choice(3, 20_000, p=[0.7, 0.2, 0.1])]
    shift = shift_for(task, labels, np.ones(20_000), margins, labels)
    assert task.predict(margins + shift).mean(axis=0) == pytest.approx(labels.mean(axis=0), abs=0.001)


@pytest.mark.parametrize(("name", "width"), [("binary", 1), ("poisson", 2)])
def test_a_few_rows_without_a_rare_outcome_do_not_make_it_impossible(name, width):
    task, usual = task_named(name), np.c_[np.arange(1000) < 20, np.ones(1000)][:, :width]
    assert shift_for(task, usual[-40:], np.ones(40), task.margins(np.full((40, 1), 0.02)), usual) == 0


def test_the_labels_of_the_fitted_rows_steady_the_shift():
    task, labels = task_named("binary"), np.r_[np.arange(1000) < 400, np.arange(2000) < 500][:, None].astype(float)
    shift = shift_for(task, labels, np.ones(3000), np.full((1000, 1), -3.0), labels)
    assert expit(shift - 3) == pytest.approx([0.3], abs=0.002)


def study(**columns):
    """Those whom the client lacks are positive far more often, and the server's column does not show it."""
    random = np.random.default_rng(0)
    x = random.normal(size=ROWS)
    y = (random.random(ROWS) < expit(x + np.where(HELD, -1.5, 1))).astype(int)
    table = pl.DataFrame({"id": [f"p{row}" for row in range(ROWS)], "y": y, "x": x, **columns})
    lab = {"data": table.select("id", z=pl.Series(random.normal(size=ROWS))).filter(HELD), "id": "id"}
    return {"job": {"model": "linear"}, "server": {"data": table, "id": "id", "label": "y"}, "clients": {"lab": lab}}


def test_it_is_the_pooled_model_of_all_training_rows_shifted_only_for_those_who_are_lacking(
    trial, tmp_path, server_table
):
    config = study(part=np.where(np.arange(ROWS) < 450, "train", "test"))
    config["job"] |= {"split_column": "part", "split_seed": 0}
    run, table = trial.run(config, out=tmp_path / "run", report=False), config["server"]["data"]
    sample, others = divided(server_table, table.to_dict(), config["job"])
    x, y, trained = table[["x"]].to_numpy(), table["y"].to_numpy(), np.r_[sample.rows.train, others.train]
    assert trained.max() < 450 and not HELD[trained].all()
    z = (x - x[trained].mean()) / x[trained].std()
    pooled = LogisticRegression(tol=1e-10).fit(z[trained], y[trained]).decision_function(z)

    saved = Federation.model_validate(
        {"server": {"id": "id"}, "helper": {"address": "localhost:1"}, "clients": {"lab": {}}}
    )
    folder = run.folder / SERVER
    scorer = Scorer(saved, load_part(folder, party=SERVER), folder, scratch=tmp_path, fallback=True)
    rows = read_table(tmp_path / "server.csv", saved.server, section=SERVER, columns=scorer.columns)
    away, lacking = (asyncio.run(scorer.results(rows, [], away=away))["score"].to_numpy() for away in (True, False))
    assert logit(away) == pytest.approx(pooled, abs=1e-3)
    assert logit(lacking) == pytest.approx(pooled + run.summary["fallback"]["shift"], abs=1e-3)
    assert lacking[:450][~HELD[:450]].mean() == pytest.approx(y[:450][~HELD[:450]].mean(), abs=0.04)


def test_unmatched_rows_beyond_a_limit_of_the_model_leave_the_baseline_in_its_place(trial, tmp_path):
    config = study(w=np.where(HELD, 1.0, 0))
    giant = pl.DataFrame({"id": ["giant"], "y": [1], "x": [0.0], "w": [1e9]})
    config["server"]["data"] = pl.concat([config["server"]["data"], giant])
    config["job"] |= {"weight": "w", "split_seed": 0, "test_fraction": 0}
    found = trial.run(config, out=tmp_path).summary["fallback"]
    assert found["rows"]["unmatched"] == 0 and found["test"] is None
    assert "is the baseline" in found["notes"][0] and "no test" in found["notes"][1]
