"""The columns that moved each score most."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from colonnade import PolicyError
from common.programs.select.pooled import as_joined, federation

TEXTS = {"x2": "High debt", "x3": "=Late, often", "x5": "High debt"}
SHOWN = ["x0", "x1", "High debt", "=Late, often", "a", "High debt"]


def study(classes):
    random = np.random.default_rng(1)
    x = random.normal(size=(340, 6))
    y = (x @ random.normal(size=(6, classes)) + random.gumbel(size=(340, classes))).argmax(axis=1)
    config = federation(
        x, y, (2, 3, 1), train=300, policy={"reasons": TEXTS}, task="multiclass" if classes > 2 else None
    )
    for party in config["server"], *config["clients"].values():
        party["predict_data"] = party["data"].sort("id")[300:]
    return config, x, y


def assert_reasons(found, effects, names, *, near):
    """Effects that lie within `near` of each other may swap."""
    for row, own in zip(found.iter_rows(named=True), effects, strict=True):
        for rank, size in enumerate(np.sort(np.abs(own))[::-1][:3], 1):
            tied = np.flatnonzero(np.abs(np.abs(own) - size) <= near)
            allowed = [(names[at], "raised" if own[at] > 0 else "lowered") if own[at] else (None, None) for at in tied]
            assert (row[f"reason_{rank}"], row[f"reason_{rank}_effect"]) in allowed


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_models_reasons_are_the_pooled_models_largest_terms(trial, tmp_path, classes):
    config, x, y = study(classes)
    run = trial.run(config, out=tmp_path / "run", report=False)
    found = trial.predict(config, model=run, out=tmp_path / "scores.csv", reasons=3)
    z = as_joined(x, 300, 2)
    pooled = LogisticRegression(tol=1e-10).fit(z[:300], y[:300])
    weights = pooled.coef_[pooled.predict(z[300:]) if classes > 2 else 0]
    assert_reasons(found, weights * z[300:], SHOWN, near=1e-4)
    assert found.select(pl.exclude("^reason.*$")).equals(trial.predict(config, model=run))
    assert "'=Late" in (tmp_path / "scores.csv").read_text()
    opened = json.loads((tmp_path / "scores.summary.json").read_text())["opened"]
    assert {entry["what"]: entry["values"] for entry in opened} == {"scores": 40 * len(pooled.coef_), "reasons": 40 * 3}


@pytest.mark.parametrize("model", ["trees", "splitnn"])
def test_a_reason_is_how_far_the_score_moves_when_that_cell_is_blank(trial, tmp_path, model):
    config, _, _ = study(2)
    settings = {"job.model": model, "trees.rounds": 2, "trees.depth": 2, "splitnn.epochs": 5, "splitnn.head": [4]}
    config["clients"]["a"]["prepare"] = [{"step": "pca", "components": 2}]
    run = trial.run(config, out=tmp_path, settings=settings, report=False)
    found = trial.predict(config, model=run, reasons=3)
    for party in config["server"], *config["clients"].values():
        rows = party["predict_data"]
        copies = [rows.with_columns(id=f"{at}-" + pl.col("id")) for at in range(6)]
        blanked = [
            copy.with_columns(pl.lit(None, pl.Float64).alias(name) for name in [f"x{at}"] if name in rows.columns)
            for at, copy in enumerate(copies)
        ]
        party["predict_data"], party["accept_drift"] = pl.concat(blanked), True
    without = logit(trial.predict(config, model=run)["score"].to_numpy()).reshape(6, -1).T
    assert_reasons(found, logit(found["score"].to_numpy())[:, None] - without, SHOWN, near=1e-9)


def test_a_client_gives_no_reasons_beyond_its_policy_or_under_privacy_noise(trial, tmp_path):
    config = study(2)[0]
    settings = {"job.model": "trees", "trees.rounds": 1, "trees.depth": 1, "clients.b.privacy.bin_epsilon": 4}
    run = trial.run(config, out=tmp_path, settings=settings, report=False)
    with pytest.raises(PolicyError, match="cannot be used with --reasons"):
        trial.predict(config, model=run, reasons=1)
    with pytest.raises(PolicyError, match="refuses to give 1 reasons: its policy's max_reasons is 0"):
        trial.predict(config, model=run, reasons=1, settings={"clients.b.policy.max_reasons": 0})
