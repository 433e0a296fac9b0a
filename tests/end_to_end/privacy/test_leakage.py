"""`colonnade leakage` finds nothing in a default job, and finds a value that should not have been opened."""

import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import tomli_w

from colonnade.leakage import measure
from colonnade.trial import Trial

MODELS = ["splitnn", "linear", "trees"]
SHORT = {"splitnn.epochs": 3, "splitnn.batch_size": 256, "trees.rounds": 3, "trees.depth": 3}
ATTACKS = "gradient_norm_auc", "gradient_direction_auc", "encoder_auc"


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_a_default_job_shows_neither_labels_nor_columns(trial, federation, tmp_path, model):
    result = measure(trial, federation(), out=tmp_path / "out", settings=SHORT | {"job.model": model}, dishonest=False)
    labels, columns, masked = (result[key]["lab"] for key in ("labels", "columns", "masked"))
    assert result["protection"] == "sealed"
    assert labels["gradient_norm_auc"] == labels["gradient_direction_auc"] == 0.5
    assert columns["mean_r2"] < columns["baseline_mean_r2"] + 0.02
    assert masked["bytes"] > 1e5
    assert masked["not_uniform"] == 0
    one, ten = (result["scores"]["lab"][key]["mean_r2"] for key in ("one_job", "ten_jobs"))
    assert result["scores"]["lab"]["one_job"]["baseline_mean_r2"] <= one <= ten


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_shuffled_labels_are_not_learnt_by_heart(trial, federation, tmp_path, model):
    config = federation()
    config["server"]["data"] = config["server"]["data"].with_columns(pl.col("ill").shuffle(seed=0))
    result = measure(trial, config, out=tmp_path / "out", settings=SHORT | {"job.model": model}, dishonest=False)
    assert max(result["labels"]["lab"][attack] for attack in ATTACKS) < 0.57


@pytest.mark.slow
def test_a_build_that_opens_too_much_is_caught(federation, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("leaky_build")), prepend=os.pathsep)
    with Trial() as leaky:
        result = measure(
            leaky, federation(), out=tmp_path / "out", settings=SHORT | {"job.model": "trees"}, dishonest=False
        )
    columns, bins = result["columns"]["lab"], result["bins"]["lab"]
    assert result["labels"]["lab"]["gradient_direction_auc"] > 0.99
    assert columns["mean_r2"] > columns["baseline_mean_r2"] + 0.1
    assert bins["recovered"] > bins["baseline"] + 0.05
    assert any("a fault in Colonnade" in line for line in result["advice"])


@pytest.mark.slow
def test_the_command_shows_what_scores_reveal_and_keeps_no_transcript(federation, tmp_path):
    config = federation()
    for name, party in (("server", config["server"]), ("lab", config["clients"]["lab"])):
        party["data"].write_csv(tmp_path / f"{name}.csv")
        party["data"] = f"{name}.csv"
    (tmp_path / "federation.toml").write_text(tomli_w.dumps(config))
    command = [sys.executable, "-m", "colonnade", "leakage", "federation.toml", "--out", "out"]
    done = subprocess.run([*command, "--set", "job.model=linear"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "age (excluded)" in done.stdout
    assert "from ten models" in done.stdout and "share found (refused)" in done.stdout
    result = json.loads((tmp_path / "out" / "leakage.json").read_text())
    assert result["columns"]["lab"]["mean_r2"] < 0.1 < result["scores"]["lab"]["one_job"]["mean_r2"]
    made_up = result["dishonest"]["lab"]
    assert made_up["client_table"]["auc"] == 0.5 and made_up["client_table"]["bits"] == 0
    assert 7.5 * 400 < made_up["server_table"]["bits"] <= 8 * 400 and made_up["server_table"]["people"] < 220
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["lab", "leakage.json", "server"]


@pytest.mark.slow
def test_made_up_tables_get_what_the_sites_own_settings_allow(trial, federation, tmp_path):
    lax = {"job.model": "linear", "study.show_owners": True, "clients.lab.policy.approve": "all"}
    result = measure(trial, federation(), out=tmp_path / "out", settings=lax)
    found = result["dishonest"]["lab"]
    assert found["guessed_ids"] == {"found": 1} and found["server_table"]["best_r2"] > 0.15
    assert found["client_table"]["auc"] > 0.75 and found["client_table"]["bits"] <= 0.5 * found["client_table"]["rows"]
    assert sum("makes up its table" in line or "guesses IDs" in line for line in result["advice"]) == 3
