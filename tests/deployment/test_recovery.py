"""What a job does with the files that a fault has left, or that changed while it was down."""

import json
import signal
import sys

import polars as pl
import psutil
import pytest

from colonnade_common.errors import ConfigError, DataError, LinkLostError, PeerError
from colonnade_common.federation.peers import dialler
from colonnade_common.link.link import Link
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.wire.job_pb2 import Done, Saved
from colonnade_server.attempt import Attempt
from colonnade_server.checkpoints import Checkpoints
from colonnade_server.stages.division import Order
from deployment.sites import CLIENTS, assert_same_scores, received, summary, wait_until

JOB = {"job.model": "trees", "job.checkpoint_seconds": 0}


def interrupt(sites, out, monkeypatch):
    """Run a job up to its second checkpoint in training, and return each party's folder."""
    save = Checkpoints.save_if_due

    async def save_and_die(self, *arguments):
        await save(self, *arguments)
        if CheckpointStore(out).latest()["train"] == 2:
            raise LinkLostError("died.")
        return True

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save_if_due", save_and_die)
        with pytest.raises(PeerError, match="died"):
            sites.train(out, {**JOB, "network.rejoin_seconds": 0})
    job = CheckpointStore(out).read("start", 1)["job"]
    return {"server": out, **{client: client_folder(sites, client, job) for client in CLIENTS}}


def client_folder(sites, client, job):
    sites.settled_ledger(client)
    return sites.folder / client / "out" / "jobs" / job


def lose_the_last_message(monkeypatch):
    send = Link.send

    async def send_all_but_done(link, message):
        if not isinstance(message, Done):
            await send(link, message)

    monkeypatch.setattr(Link, "send", send_all_but_done)


@pytest.fixture(scope="module")
def undisturbed(_running, tmp_path_factory):
    _running.train(out := tmp_path_factory.mktemp("undisturbed"), JOB)
    return out


@pytest.mark.slow
@pytest.mark.parametrize(("party", "error"), [("server", DataError), ("lab", PeerError)])
def test_a_job_does_not_resume_on_changed_cells(running, undisturbed, tmp_path, monkeypatch, party, error):
    interrupt(running, tmp_path, monkeypatch)
    table = running.folder / party / f"{party}.csv"
    original = table.read_bytes()
    try:
        pl.read_csv(original).with_columns(-pl.col(f"{party}_0")).write_csv(table)
        with pytest.raises(error, match=r"cells.* have changed since this job began"):
            running.train(tmp_path, JOB, resume=True)
    finally:
        table.write_bytes(original)
    running.train(tmp_path, JOB, resume=True)
    assert_same_scores(tmp_path, undisturbed)


def swap_one_person(table):
    """The cohort keeps its size, and the client its cells."""
    pl.read_csv(table).with_columns(pl.col("id").replace("P1", "spare")).write_csv(table)


@pytest.fixture
def lab_table(running):
    """The server and the bank hold one more person, whom the lab lacks."""
    kept = {path: path.read_bytes() for path in running.folder.glob("*/*.csv")}
    for party in "server", "bank":
        path = running.folder / party / f"{party}.csv"
        pl.read_csv(path).with_columns(pl.col("id").replace(f"{party}-0", "spare")).write_csv(path)
    yield running.folder / "lab" / "lab.csv"
    for path, content in kept.items():
        path.write_bytes(content)


def test_a_job_does_not_resume_on_another_cohort_of_the_same_size(running, lab_table, tmp_path, monkeypatch):
    interrupt(running, tmp_path, monkeypatch)
    swap_one_person(lab_table)
    with pytest.raises(DataError, match=r"the shared rows.* have changed since this job began"):
        running.train(tmp_path, JOB, resume=True)


def test_a_client_that_comes_back_with_other_ids_hears_no_second_count(running, lab_table, tmp_path, monkeypatch):
    announce, heard = Order.announce, []

    async def announce_and_drop(order, links):
        await announce(order, links)
        heard.append(order)
        swap_one_person(lab_table)
        raise LinkLostError("the link to lab dropped.")

    monkeypatch.setattr(Order, "announce", announce_and_drop)
    with pytest.raises(DataError, match="the shared rows have changed since this job began"):
        running.train(tmp_path, JOB)
    assert len(heard) == 1


@pytest.mark.slow
@pytest.mark.parametrize("party", ["server", "lab"])
def test_a_damaged_newest_checkpoint_costs_one_step(running, undisturbed, tmp_path, monkeypatch, party):
    newest = interrupt(running, out := tmp_path / "job", monkeypatch)[party] / "checkpoints" / "train-2.checkpoint"
    data = bytearray(newest.read_bytes())
    data[-1] ^= 1
    newest.write_bytes(data)
    running.edit("bank", {"network.transcripts": str(tmp_path / "heard")})
    running.train(out, JOB, resume=True)
    assert received(tmp_path / "heard", "bank", "server", "Resume")[0].checkpoints["train"] == 1
    assert_same_scores(out, undisturbed)


def before_the_first_offer(monkeypatch, fault):
    offer, due = Attempt.offer, [fault]

    async def offer_after_the_fault(attempt, *arguments):
        if due:
            await due.pop()(attempt)
        return await offer(attempt, *arguments)

    monkeypatch.setattr(Attempt, "offer", offer_after_the_fault)


@pytest.mark.slow
def test_a_job_outlives_a_helper_that_dies_before_the_clients_join_it(running, undisturbed, tmp_path, monkeypatch):
    async def restart_helper(attempt):
        running.processes["helper"].kill()
        running.start("helper")

    before_the_first_offer(monkeypatch, restart_helper)
    assert running.train(tmp_path, JOB)["attempts"] == 2
    assert_same_scores(tmp_path, undisturbed)


@pytest.mark.slow
def test_a_client_may_dial_the_helper_again_if_its_link_drops_as_it_joins(running, undisturbed, tmp_path, monkeypatch):
    async def join_and_drop(attempt):
        calling = dialler(running.config("lab"), running.keys("lab"), name="lab", peer="helper")
        for _ in range(2):
            await (await calling.dial(session=attempt._session)).close()

    before_the_first_offer(monkeypatch, join_and_drop)
    running.train(tmp_path, JOB)
    assert_same_scores(tmp_path, undisturbed)


def test_a_client_whose_last_message_is_lost_has_its_summary_and_its_model(running, tmp_path, monkeypatch):
    lose_the_last_message(monkeypatch)
    result = running.train(tmp_path / "model", JOB)
    own = summary(client_folder(running, "lab", result["job"]))
    assert (own["status"], own["rows"]["train"]) == ("unconfirmed", result["rows"]["train"])

    scored = running.predict(tmp_path / "model", tmp_path / "scores.csv")
    scoring = json.loads((tmp_path / "scores.summary.json").read_text())["job"]
    own = summary(client_folder(running, "lab", scoring))
    assert (own["status"], own["rows"]["aligned"]) == ("unconfirmed", (scored["status"] == "ok").sum())


def test_a_job_is_tried_again_if_a_clients_last_message_is_lost(running, undisturbed, tmp_path, monkeypatch):
    receive, lost = Link.receive, []

    async def lose_one(link, kind, **options):
        message = await receive(link, kind, **options)
        if kind is Saved and not lost:
            lost.append(link.peer)
            raise LinkLostError(f"the link to {link.peer} dropped.")
        return message

    monkeypatch.setattr(Link, "receive", lose_one)
    result = running.train(tmp_path, JOB)
    assert result["attempts"] == 2 and summary(client_folder(running, lost[0], result["job"]))["status"] == "finished"
    assert_same_scores(tmp_path, undisturbed)


@pytest.mark.slow
def test_a_server_that_died_after_its_summary_resumes_to_its_report(running, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(CheckpointStore, "clear", lambda store: None)
        result = running.train(tmp_path, JOB)
    with pytest.raises(ConfigError, match="holds a finished run"):
        running.train(tmp_path, {**JOB, "trees.rounds": 4}, resume=True)
    assert running.start_server(tmp_path, JOB, "--resume").wait() == 0
    assert summary(tmp_path) == result and (tmp_path / "report.html").exists()
    assert not (tmp_path / "checkpoints").exists()


def test_a_lost_report_is_named_and_can_be_written_again(running, command, tmp_path):
    job = running.train(tmp_path, JOB)["job"]
    with pytest.raises(ConfigError, match=f"`colonnade report {tmp_path}` writes it"):
        running.train(tmp_path, JOB, resume=True)
    assert command("report", tmp_path) == (0, f"Wrote {tmp_path / 'report.html'}.\n")
    assert f"{summary(tmp_path)['test']['auc']:.3f}" in (tmp_path / "report.html").read_text()

    assert command("report", client_folder(running, "lab", job))[0] == 0
    status, said = command("report", tmp_path / "none")
    assert status == 2 and "finished run" in said


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_a_full_disk_refuses_the_job_and_tears_no_line_of_the_ledger(running, tmp_path):
    running.train(tmp_path / "earlier")
    running.settled_ledger("lab")
    lab, ledger = running.processes["lab"], running.folder / "lab" / "out" / "ledger.jsonl"
    with ledger.open("a") as file:  # the limit holds for the log too, so the ledger must be the longer
        print(json.dumps({"event": "end", "padding": " " * (len(lab.log) + 10_000)}), file=file)
    before, process, earlier = ledger.read_bytes(), psutil.Process(lab.popen.pid), len(lab.log)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (len(before) + 20, usual[1]))
    try:
        with pytest.raises(PeerError, match=r"^lab: "):
            running.train(tmp_path / "full")
        lab.await_line(f"cannot use {ledger}: File too large", after=earlier)
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert ledger.read_bytes() == before
    assert running.train(tmp_path / "later")["job"] == running.settled_ledger("lab")[-1]["job"]


def test_an_entry_is_not_glued_to_a_line_that_a_crash_tore(running, tmp_path):
    running.train(tmp_path / "earlier")
    running.settled_ledger("lab")
    ledger = running.folder / "lab" / "out" / "ledger.jsonl"
    whole, torn = ledger.read_text(), '{"format": 1, "ti'
    ledger.write_text(whole + torn)
    try:
        running.train(tmp_path / "later")
        wait_until(lambda: '"event": "end"' in ledger.read_text().removeprefix(whole))
        fragment, *entries = ledger.read_text().removeprefix(whole).splitlines()
    finally:
        ledger.write_text(whole)
    events = [json.loads(entry)["event"] for entry in entries]
    assert fragment == torn and (events[0], events[-1]) == ("offer", "end")


# A server whose baseline alone is long, so that the federation's own model costs the test little.
LONG_BASELINE = """
from dataclasses import replace
from colonnade.main import main
from colonnade_server.jobs import train

async def endless(training, features, threshold, usual=train.baseline):
    longer = training.config.model_settings.model_copy(update={{"{length}": 50_000}})
    config = training.config.model_copy(update={{"{model}": longer}})
    return await usual(replace(training, config=config), features, threshold)

train.baseline = endless
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("model", "length"), [("trees", "rounds"), ("splitnn", "epochs")])
def test_sigterm_stops_a_long_baseline(running, tmp_path, model, length):
    program = sys.executable, "-c", LONG_BASELINE.format(model=model, length=length)
    settings = f"--set=job.model={model}", "--set=job.baseline=true"
    server = running.spawn([*program, "server", running.file("server"), "--out", tmp_path, *settings], "server")
    server.await_line("Alone: ")
    server.popen.terminate()
    assert server.wait() == 128 + signal.SIGTERM and "50000/50000" not in server.log
    assert running.settled_ledger("lab")[-1]["reason"] == "server: was told to stop."
