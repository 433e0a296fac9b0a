"""Parties as the processes of real sites, killed in the middle of boosting."""

import pytest

from colonnade_common.storage.checkpoints import CheckpointStore
from deployment.sites import Sites, assert_no_mask_was_reused, received, scores, summary, wait_until

JOB = {
    "job.model": "trees",
    "job.validation_fraction": 0.2,
    "job.checkpoint_seconds": 0,
    "trees": {"rounds": 150, "depth": 2, "learning_rate": 0.05, "subsample": 0.7, "colsample_bytree": 0.5},
}


@pytest.fixture
def sites(tmp_path):
    with Sites(tmp_path) as own:
        yield own


def kill_after_more_rounds(sites, party, out):
    store = CheckpointStore(out)
    target = store.latest().get("train", 0) + 3
    wait_until(lambda: store.latest().get("train", 0) >= target, lambda: sites.processes["server"].log)
    sites.processes[party].kill()
    assert not (out / "summary.json").exists()


def test_a_killed_client_and_then_a_killed_server_resume_to_the_same_predictions_under_new_masks(sites, tmp_path):
    transcripts, out = tmp_path / "transcripts", tmp_path / "job"
    sites.provision(JOB | {"job.patience": 140, "network.transcripts": transcripts}).start_services()
    sites.start_server(out)
    kill_after_more_rounds(sites, "lab", out)
    sites.start("lab")
    kill_after_more_rounds(sites, "server", out)
    assert sites.start_server(out, None, "--resume").wait() == 0

    assert len(received(transcripts, "bank", "server", "BinRequest")) == 3
    # Starting over would repeat six rounds at least. Each kill may cost the round in progress.
    assert len(received(transcripts, "bank", "server", "RoundDone")) <= 150 + 2
    assert_no_mask_was_reused(transcripts, masked=True)
    whole = sites.train(tmp_path / "whole")
    assert scores(out).equals(scores(tmp_path / "whole"))
    assert (summary(out)["trees"], summary(out)["curve"]) == (whole["trees"], whole["curve"])


def test_a_killed_client_sends_the_same_randomised_bins_again(sites, tmp_path):
    transcripts, out = tmp_path / "transcripts", tmp_path / "job"
    sites.provision(JOB | {"clients.lab.privacy.bin_epsilon": 1, "network.transcripts": transcripts}).start_services()
    server = sites.start_server(out)
    kill_after_more_rounds(sites, "lab", out)
    sites.start("lab")
    assert server.wait() == 0
    first, second = received(transcripts, "server", "lab", "RandomisedBins")
    assert first == second
