import signal

import numpy as np
import pytest

from colonnade_common.errors import ConfigError, PeerError
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.state import to_bytes
from deployment.gate import Gate
from deployment.sites import (
    CLIENTS,
    PATIENCE_SECONDS,
    Sites,
    assert_no_mask_was_reused,
    assert_same_scores,
    received,
    summary,
)

EVERY_STEP = {"job.checkpoint_seconds": 0}
TREES = {"job.model": "trees", "trees.rounds": 6, "trees.subsample": 0.8, "trees.colsample_bytree": 0.8}
# With `patience`, the helper cannot deal ahead, and so is missed at once.
PATIENT = {"job.validation_fraction": 0.1, "job.patience": 2}
JOBS = {
    "linear": {"job.model": "linear", "select.keep": 12, "select.eliminate": False},
    "trees": {**TREES, **PATIENT},
    "splitnn": {"splitnn.epochs": 6, "clients.lab.encoder.layers": [4], **PATIENT},
    "open": {
        "job.protection": "open",
        "splitnn.epochs": 10,
        "splitnn.batch_size": 64,
        "splitnn.pipeline": 1,
        "splitnn.codec": "int8",
    },
}
VICTIMS = {
    "linear": ["lab", "bank", "helper", "server"],
    "trees": ["lab", "helper", "server"],
    "splitnn": ["lab", "helper", "server"],
    "open": ["lab", "helper", "server"],
}


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """A running federation in which the lab reaches the server through a gate."""
    with Sites(tmp_path_factory.mktemp("gated")) as sites:
        sites.provision().allow_open()
        sites.gate = sites.enter_context(Gate(sites.config("server").server.address))
        sites.edit("lab", {"server.address": sites.gate.address})
        yield sites.start_services()


def checkpoint(job_folder):
    return CheckpointStore(job_folder).latest().get("train", 0)


def into_next_step(job_folder):
    """Let traffic pass until a new checkpoint is written and the step after it has begun. Return its serial."""
    older = checkpoint(job_folder)
    while checkpoint(job_folder) == older:
        yield
    yield
    return checkpoint(job_folder)


def until_logged(process, text):
    while text not in process.log:
        yield


def kill_in_training(process, job_folder):
    yield from into_next_step(job_folder)
    process.kill()


@pytest.mark.slow
@pytest.mark.parametrize("model", JOBS)
def test_killing_each_party_in_turn_changes_no_prediction_and_reuses_no_mask(gated, tmp_path, model):
    gated.train(tmp_path / "undisturbed", JOBS[model])
    out, heard = tmp_path / "disturbed", tmp_path / "heard"
    for client in CLIENTS:
        gated.edit(client, {"network.transcripts": str(heard)})
    job = {**JOBS[model], **EVERY_STEP, "network.transcripts": str(heard)}

    def script():
        reached = {}
        for party in VICTIMS[model]:
            reached[party] = yield from into_next_step(out)
            gated.processes[party].kill()
            if party != "server":
                gated.start(party)
            # An open job has by now all that it needs from the helper.
            if party != "server" and (party, model) != ("helper", "open"):
                yield from until_logged(gated.processes["server"], f"the link to {party} dropped")
        return reached

    killings = gated.gate.follow(script())
    assert gated.start_server(out, job).wait() == -signal.SIGKILL, gated.processes["server"].log
    assert gated.start_server(out, job, "--resume").wait() == 0, gated.processes["server"].log

    assert_same_scores(out, tmp_path / "undisturbed")
    assert_no_mask_was_reused(heard, masked=model != "open")
    # No step before the last checkpoint was done again.
    resumed_at = [order.checkpoints["train"] for order in received(heard, "lab", "server", "Resume")]
    assert resumed_at[1] >= killings.result()["lab"] > 0 and resumed_at[-1] >= killings.result()["server"]
    job_id = summary(out)["job"]
    ends = [
        entry["status"] for entry in gated.settled_ledger("bank") if (entry["job"], entry["event"]) == (job_id, "end")
    ]
    # A client that is killed writes no end.
    assert ends == ["interrupted"] * (len(resumed_at) - 1 - ("bank" in VICTIMS[model])) + ["finished"]
    assert summary(out)["curve"] == summary(tmp_path / "undisturbed")["curve"]
    assert not (out / "checkpoints").exists() and not (gated.folder / "bank/out/jobs" / job_id / "checkpoints").exists()


@pytest.mark.slow
def test_a_link_that_is_cut_in_any_phase_changes_no_prediction(gated, tmp_path):
    job, passed = {**JOBS["linear"], **EVERY_STEP, "linear.max_iterations": 2}, []

    def count():
        while True:
            passed.append((yield))

    def cut_after(pieces):
        yield from range(pieces)
        gated.gate.cut()

    gated.gate.follow(count())
    gated.train(tmp_path / "undisturbed", job)
    # The short phases are at both ends.
    moments = {*range(5, 24, 3), *range(24, len(passed), len(passed) // 6), *(len(passed) - 2**n for n in range(1, 6))}
    attempts = []
    for pieces in sorted(moments):
        gated.settled_ledger("lab")
        gated.gate.follow(cut_after(pieces))
        attempts.append(gated.train(tmp_path / str(pieces), job)["attempts"])
        assert_same_scores(tmp_path / str(pieces), tmp_path / "undisturbed")
    gated.gate.follow(iter(()))
    assert attempts.count(2) >= 10


@pytest.mark.slow
def test_sigterm_stops_each_party_cleanly_and_loses_nothing(gated, tmp_path):
    gated.train(tmp_path / "undisturbed", JOBS["trees"])
    out, job = tmp_path / "disturbed", {**JOBS["trees"], **EVERY_STEP}

    def script():
        statuses = []
        for party in "bank", "helper", "server":
            yield from into_next_step(out)
            gated.processes[party].popen.terminate()
            statuses.append(gated.processes[party].wait())
            if party == "bank":
                assert gated.ledger("bank")[-1]["status"] == "interrupted"
            if party != "server":
                gated.start(party)
        return statuses

    stops = gated.gate.follow(script())
    server = gated.start_server(out, job)
    assert stops.result(2 * PATIENCE_SECONDS) == [0, 0, 128 + signal.SIGTERM]
    assert "bank: was told to stop." in server.log

    with pytest.raises(ConfigError, match="Add --resume"):
        gated.train(out, job)
    gated.train(out, job, resume=True)
    assert_same_scores(out, tmp_path / "undisturbed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("party", "complaint"), [("bank", "bank did not join within 1 s"), ("helper", "cannot reach helper .* after 1 s")]
)
def test_a_party_that_stays_away_is_named_and_the_job_waits_for_resume(gated, tmp_path, party, complaint):
    job = {**JOBS["trees"], **EVERY_STEP}
    gated.gate.follow(kill_in_training(gated.processes[party], tmp_path))
    try:
        with pytest.raises(PeerError, match=complaint):
            gated.train(tmp_path, {**job, "network.rejoin_seconds": 1})
    finally:
        gated.start(party)
    # No model was made with zeros in the party's place.
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoints"]
    assert list(gated.train(tmp_path, job, resume=True)["without"]) == ["lab", "bank"]


@pytest.mark.slow
@pytest.mark.parametrize("resume", [False, True])
def test_an_interrupted_job_of_the_old_release_starts_again_and_says_so(gated, tmp_path, caplog, resume):
    caplog.set_level("WARNING", "colonnade_server")
    gated.train(tmp_path / "fresh")
    (old := tmp_path / "job" / "checkpoints").mkdir(parents=True)
    (old / "start-1.safetensors").write_bytes(to_bytes({"job": "0" * 32, "seed": 5, "settings": "0" * 64}))
    (old / "train-7.safetensors").write_bytes(to_bytes({"weights": np.ones(3)}))
    assert gated.train(old.parent, resume=resume)["job"] != "0" * 32
    assert "An older release began the job" in caplog.text and "starts again" in caplog.text
    assert_same_scores(old.parent, tmp_path / "fresh")
    assert not old.exists()


def test_a_server_names_the_clients_that_never_come(sites, tmp_path):
    server = sites.provision({"job.model": "linear"}).start_server(tmp_path / "job", {}, "--wait", "0.2")
    assert server.wait() == 3 and "lab, bank did not join within 0.2 s" in server.log


@pytest.mark.slow
def test_the_server_can_start_first_and_the_helper_last(sites, tmp_path):
    """Every other test starts the server last."""
    server = sites.provision().start_server(tmp_path / "job")
    server.await_line("Waiting for lab, bank")
    clients = [sites.start(name, "--once") for name in CLIENTS]
    server.await_line("cannot reach helper")
    sites.start("helper")
    assert [process.wait() for process in (server, *clients)] == [0, 0, 0]
