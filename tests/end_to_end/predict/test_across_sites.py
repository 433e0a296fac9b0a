"""Scoring as real sites do it: the clients keep running, and each finds its own part of the model."""

import json
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from colonnade_common.errors import PeerError
from deployment.sites import COLONNADE, Sites, scores, summary


@pytest.mark.slow
def test_running_clients_score_with_any_model_that_they_helped_to_train(tmp_path):
    with Sites(tmp_path) as sites:
        sites.provision().start_services()
        jobs = {
            model: sites.train(tmp_path / model, {"job.model": model})["job"]
            for model in ("splitnn", "linear", "trees")
        }
        command = [*COLONNADE, "predict", sites.file("server"), "--model", tmp_path / "linear", "--out", "linear.csv"]
        process = sites.spawn(command, "predict")
        assert process.popen.wait(120) == 0, process.log
        for model in "splitnn", "trees":
            sites.predict(tmp_path / model, tmp_path / f"{model}.csv")
        for model in jobs:
            tested, scored = scores(tmp_path / model), pl.read_csv(tmp_path / f"{model}.csv")
            assert scored["id"].equals(pl.read_csv(tmp_path / "server.csv")["id"])
            assert_frame_equal(
                tested.select("id").join(scored.select("id", "score"), on="id"), tested, check_row_order=False
            )

        job = json.loads((tmp_path / "trees.summary.json").read_text())["job"]
        sites.settled_ledger("lab")
        own = summary(tmp_path / "lab/out/jobs" / job)
        assert own["model_job"] == jobs["trees"] and own["stability"] == {f"lab_{n}": 0 for n in range(6)}
        assert "The stability index against the training table" in sites.processes["lab"].log

        parts = {model: tmp_path / "bank/out/jobs" / job / "model" for model, job in jobs.items()}
        shutil.copytree(parts["trees"], parts["linear"], dirs_exist_ok=True)
        with pytest.raises(PeerError, match=f"^bank: .*from training job {jobs['trees']}"):
            sites.predict(tmp_path / "linear", tmp_path / "mixed.csv")
