"""A saved model scores new files as it scored its test rows."""

import functools
import shutil

import numpy as np
import polars as pl
import pytest

from colonnade_common.errors import DataError
from support import open_job

MODELS = {
    **{model: {"job.model": model} for model in ("splitnn", "linear", "trees")},
    "open": {
        **open_job("lab", "imaging"),
        "job.model": "splitnn",
        "splitnn.batch_size": 32,
        "splitnn.learning_rate": 0.01,
    },
}
CONSENT = {f"clients.{name}.policy.allow_open": True for name in ("lab", "imaging")}
STAGES = {
    "plain": {},
    "prepare": {
        "server.prepare": [{"step": "entropy_filter"}],
        "clients.lab.prepare": [{"step": "correlation_filter"}, {"step": "pca", "variance": 0.99}],
        "clients.imaging.prepare": [{"step": "mi_filter"}, {"step": "autoencoder", "ratio": 1, "steps": 100}],
    },
    "select": {"select.keep": 4, "clients.lab.prepare": [{"step": "correlation_filter"}]},
}


@pytest.fixture(scope="module")
def trained(train):
    return functools.cache(lambda model, stage: train({**MODELS[model], **STAGES[stage]}))


@pytest.fixture
def predict(trial, federation):
    return lambda run, settings=None, **replaced: trial.predict(
        federation(**replaced), model=run.folder, settings={**CONSENT, **(settings or {})}
    )


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["plain", *(s for s in ("prepare", "select"))])
@pytest.mark.parametrize("model", MODELS)
def test_every_id_keeps_its_score_when_all_files_are_shuffled(trained, predict, tables, model, stage):
    run = trained(model, stage)
    shuffled = {name: table.sample(fraction=1, shuffle=True, seed=len(name)) for name, table in tables.items()}
    scored = predict(run, **shuffled)
    assert scored.columns == ["id", "status", "prediction", "score"]
    assert scored["id"].equals(shuffled["server"]["id"])
    assert set(scored["status"]) == {"ok"}
    again = run.predictions.select("id").join(scored, on="id", maintain_order="left")
    np.testing.assert_allclose(again["score"], run.predictions["score"], atol=1e-6)
    assert again["prediction"].equals(run.predictions["prediction"])
    assert run.summary["test"]["auc"] > 0.8


@pytest.mark.parametrize("model", MODELS)
def test_next_months_files_may_be_untidy(trained, predict, tables, model):
    """Rows 0 to 3 have a missing number, an unseen ward, no ward, and no row at one client."""
    run = trained(model, "plain")
    server, lab, imaging = (
        table[[0, 1, 1, 3, 4, 5]].with_columns(id=pl.Series(list("abcdef"))) for table in tables.values()
    )
    lab[0, "glucose"], lab[1, "ward"], lab[2, "ward"] = None, "south", None
    scored = predict(
        run,
        server=server.drop("y"),
        lab=lab.select(*reversed(lab.columns), remark=pl.lit("new")),
        imaging=imaging.filter(pl.col("id") != "d"),
    )
    assert scored["status"].to_list() == ["ok", "ok", "ok", "unmatched", "ok", "ok"]
    assert scored.row(3) == ("d", "unmatched", None, None)
    assert 0 < scored["score"][0] < 1
    assert scored["score"][1] == pytest.approx(scored["score"][2], abs=1e-6)
    np.testing.assert_allclose(scored["score"][4:], predict(run)["score"][4:6], atol=1e-6)


def test_a_missing_number_counts_as_the_mean_of_the_table_that_was_brought(trained, predict, tables):
    run = trained("linear", "plain")
    mean = tables["imaging"]["size"].mean()
    accept = {"clients.imaging.accept_drift": True}
    blank, filled = (predict(run, accept, imaging=tables["imaging"].with_columns(size=size)) for size in (None, mean))
    np.testing.assert_allclose(blank["score"], filled["score"], atol=1e-6)


def test_a_missing_column_is_named(trained, predict, tables):
    with pytest.raises(DataError, match=r'^lab: lab\.csv has no column "ward"'):
        predict(trained("linear", "plain"), lab=tables["lab"].drop("ward"))


def test_columns_that_the_model_does_not_use_need_not_be_measured(trained, predict, tables):
    run = trained("linear", "select")
    assert run.parties["imaging"]["selection"]["kept"] == ["size"]
    fewer = predict(run, lab=tables["lab"].drop("copy"), imaging=tables["imaging"].select("id", "size"))
    assert fewer.equals(predict(run))


def test_blank_and_repeated_ids_keep_their_rows(trained, predict, tables):
    server = tables["server"][[5, 6, 5, 7]]
    server[1, "id"] = None
    scored = predict(trained("linear", "plain"), {"server.duplicates": "first"}, server=server)
    assert scored["id"].equals(server["id"])
    assert scored["status"].to_list() == ["ok", "unmatched", "unmatched", "ok"]


@pytest.fixture
def copied(trained, tmp_path):
    return shutil.copytree(trained("linear", "plain").folder, tmp_path / "run")


def test_a_part_from_another_job_is_refused_by_name(trial, federation, trained, copied):
    other = trained("linear", "prepare")
    shutil.copytree(other.folder / "lab/model", copied / "lab/model", dirs_exist_ok=True)
    with pytest.raises(DataError, match=f"^lab: .* from training job {other.summary['job']}"):
        trial.predict(federation(), model=copied)


def test_another_partys_part_is_refused_by_name(trial, federation, copied):
    shutil.copytree(copied / "lab/model", copied / "imaging/model", dirs_exist_ok=True)
    with pytest.raises(DataError, match=r"^imaging: .* the part of lab"):
        trial.predict(federation(), model=copied)


@pytest.mark.parametrize(
    ("party", "file"), [("lab", "arrays.safetensors"), ("imaging", "manifest.json"), ("server", "model.json")]
)
def test_a_damaged_part_is_refused_by_name(trial, federation, copied, tmp_path, party, file):
    path = copied / party / "model" / file
    data = path.read_bytes()
    path.write_bytes(data[:-3] + bytes(byte ^ 255 for byte in data[-3:]))
    with pytest.raises(DataError, match=f"{party}/model/{file} is missing or damaged"):
        trial.predict(federation(), model=copied, out=tmp_path / "scores.csv")
    assert not (tmp_path / "scores.csv").exists()
