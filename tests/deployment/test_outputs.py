"""One writer for each output, and no reader but its owner."""

import os
import re
import shutil
import socket
import stat

import pytest

from colonnade_common.config.links import host_and_port
from colonnade_common.errors import ConfigError
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.files import write_atomically
from colonnade_common.storage.locks import locked_folder
from deployment.sites import COLONNADE, summary
from support import QUICK, federation, synthetic_tables


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")]
    assert len(paths) > 1
    return [path for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.slow
def test_a_second_server_leaves_the_firsts_folder_alone_until_that_one_is_dead(sites, tmp_path):
    first = sites.provision().start_server(out := tmp_path / "job")
    first.await_line("Waiting for lab, bank")
    before, elsewhere = contents(out), {"server.address": sites.reserve_address()}
    second = sites.start_server(out, elsewhere)
    assert second.wait() == 2 and f"another job is already running with --out {out}" in second.log
    assert contents(out) == before and CheckpointStore(out).latest() == {"start": 1}

    first.kill()
    sites.start_server(out, {}, "--resume").await_line("Waiting for lab, bank")


def test_a_server_that_finds_its_port_taken_clears_no_checkpoint(sites, tmp_path):
    CheckpointStore(out := tmp_path / "job").write("prepare", 1, {"from": "an earlier job"})
    before = contents(out)
    address = host_and_port(sites.provision().config("server").server.address)
    with socket.create_server(address), pytest.raises(ConfigError, match="listen"):
        sites.train(out)
    assert contents(out) == before


@pytest.mark.slow
def test_a_client_that_is_started_twice_says_so_and_the_first_serves_on(running, tmp_path):
    running.train(tmp_path / "before")
    out = running.folder / "lab" / "out"
    second = running.spawn([*COLONNADE, "client", running.file("lab"), "--out", out], "twin")
    assert second.wait() == 2 and f"lab: another client is already running with --out {out}" in second.log
    assert running.train(tmp_path / "after")["attempts"] == 1


@pytest.mark.slow
def test_a_client_that_is_started_twice_in_two_folders_says_so(sites, tmp_path):
    sites.provision().start_server(tmp_path / "job")
    (first := sites.start("lab")).await_line("Connected to the server")
    sites.spawn([*COLONNADE, "client", sites.file("lab"), "--out", tmp_path / "twin"], "twin")
    first.await_line("Check that its site runs only one client")


def test_a_trial_keeps_out_of_a_folder_that_is_in_use(trial, tmp_path):
    with locked_folder(out := tmp_path / "run"), pytest.raises(ConfigError, match="another job is already running"):
        trial.run(federation(synthetic_tables(), tmp_path), out=out)
    assert not list(out.iterdir())


@pytest.mark.slow
def test_two_scoring_jobs_cannot_write_one_file(running, tmp_path):
    running.train(model := tmp_path / "model")
    command = [*COLONNADE, "predict", running.file("server"), "--model", model, "--out", tmp_path / "scores.csv"]
    first = running.spawn([*command, f"--set=server.address={running.reserve_address()}"], "predict")
    first.await_line("Waiting for lab, bank")
    with pytest.raises(ConfigError, match="another job is already running"):
        running.predict(model, tmp_path / "scores.csv")
    first.kill()


def test_predict_finds_a_read_only_folder_before_it_troubles_a_client(running, tmp_path):
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_a_user and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere")
    running.train(model := tmp_path / "model")
    before = running.settled_ledger("lab")
    (tmp_path / "shelf").mkdir(0o500)
    out = tmp_path / "shelf" / "scores.csv"
    predict = running.spawn(
        [*as_a_user, *COLONNADE, "predict", running.file("server"), "--model", model, "--out", out], "predict"
    )
    assert predict.wait() == 2 and f"cannot write to {out}: Permission denied" in predict.log
    assert running.ledger("lab") == before


def test_all_that_the_parties_of_a_trial_write_is_private(trial, tmp_path, usual_umask):
    config = federation(synthetic_tables(), tmp_path)
    settings = {**QUICK["trees"], "privacy.label_epsilon": 4}
    run = trial.run(config, out=tmp_path / "new" / "run", settings=settings, record=True)
    trial.predict(config, model=run, out=tmp_path / "new" / "scored" / "scores.csv")
    assert {"model", "ledger.jsonl", "predictions.csv", "report.html", "scores.lab.summary.json"} <= {
        path.name for path in (tmp_path / "new").rglob("*")
    }
    assert open_to_others(tmp_path / "new") == []


def test_all_that_a_site_writes_is_private(running, tmp_path, usual_umask):
    running.train(tmp_path / "job")
    running.settled_ledger("lab")
    assert open_to_others(tmp_path / "job") == open_to_others(running.folder / "lab" / "out") == []


@pytest.mark.slow
def test_a_client_closes_what_the_first_release_left_open_but_not_the_users_folder(sites):
    out = sites.provision().folder / "lab" / "out"
    (out / "jobs").mkdir(parents=True)
    (out / "ledger.jsonl").touch()
    for path, mode in (out, 0o755), (out / "jobs", 0o755), (out / "ledger.jsonl", 0o644):
        path.chmod(mode)
    sites.start("lab").await_line("cannot reach server")
    assert open_to_others(out) == [out]


def test_a_file_does_not_take_the_mode_of_a_partial_one_that_a_crash_left(tmp_path):
    (partial := tmp_path / ".model.json.partial").write_text("a longer text")
    partial.chmod(0o644)
    write_atomically(path := tmp_path / "model.json", b"{}")
    assert contents(tmp_path) == {path: b"{}"} and stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.slow
def test_a_job_forecasts_the_rest_from_its_second_step(running, tmp_path):
    few = running.train(tmp_path / "few", {"job.model": "trees", "trees.rounds": 2})["wire"]
    server = running.start_server(tmp_path / "many", {"job.model": "trees", "trees.rounds": 6})
    assert server.wait() == 0
    many = summary(tmp_path / "many")["wire"]
    [(size, rounds)] = re.findall(r"Up to 4 more will take .*, (\S+) MB and (\S+) round trips", server.log)
    assert int(rounds.replace(",", "")) == pytest.approx(many["rounds"] - few["rounds"], rel=0.02)
    assert float(size) == pytest.approx((many["payload_bytes"] - few["payload_bytes"]) / 1e6, rel=0.3)
