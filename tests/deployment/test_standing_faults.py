"""A standing federation whose parties are killed, revoked, and taken off the roster."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import colonnade
from deployment.online import Online, applicants
from deployment.sites import assert_same_scores, summary, wait_until
from deployment.standing import Standing

pytestmark = pytest.mark.slow

ONE_CLIENT = {"clients.bank": None, "job.model": "trees", "job.checkpoint_seconds": 0}
KINDS = [
    {"trees.rounds": 12, "trees.depth": 2},
    {"trees.rounds": 1, "trees.depth": 1},
    {"job.model": "linear", "linear.tolerance": 0.5},
    {"job.model": "splitnn", "splitnn.epochs": 1},
]


def test_twenty_queued_jobs_end_in_the_right_results_through_kills_of_each_party(sites):
    sites.provision(ONE_CLIENT)
    sites.edit("lab", {"clients.lab.seed": 1})
    for party in "helper", "lab":
        sites.start(party)
    for number, settings in enumerate(KINDS):
        sites.train(sites.folder / f"undisturbed-{number}", settings)
    standing = Standing(sites)
    jobs = [standing.ada.submit("train", KINDS[number % len(KINDS)]) for number in range(20)]

    # Each kill falls in a job that has a checkpoint of its training.
    for job, victim in zip(jobs[:: len(KINDS)], ["lab", "helper", "serve", "worker", "all"], strict=True):
        standing.await_status(job, "running")
        wait_until(lambda job=job: list((standing.runs / job).glob("checkpoints/train-*")), standing.logs)
        [worker] = psutil.Process(standing.process.popen.pid).children()
        if victim == "worker":
            worker.kill()
        if victim in ("serve", "all"):
            standing.process.kill()
        for party in (party for party in ("lab", "helper") if victim in (party, "all")):
            sites.processes[party].kill()
            sites.start(party)
        if victim in ("serve", "all"):
            standing.start()
            wait_until(lambda own=worker: not own.is_running() or own.status() == "zombie")

    for number, job in enumerate(jobs):
        run, expected = standing.ada.result(job), sites.folder / f"undisturbed-{number % len(KINDS)}"
        assert_same_scores(standing.runs / job, expected)
        assert run.summary["test"] == summary(expected)["test"]
        assert (sites.folder / "lab" / "out" / "jobs" / job / "model").is_dir()
        assert ("Resuming after" in (standing.runs / job / "job.log").read_text()) == (number % len(KINDS) == 0)
    ended = standing.ada.jobs().sort("ended")
    assert ended["id"].to_list() == jobs and "Traceback" not in standing.logs()


def test_the_operators_command_waits_for_approval_in_the_queue_and_outlives_a_killed_serve(sites, command):
    sites.provision(ONE_CLIENT, ask=True)
    for party in "helper", "lab":
        sites.start(party)
    standing, out = Standing(sites), sites.folder / "own"
    with pytest.raises(colonnade.PolicyError, match="lab has to approve"):
        sites.train(sites.folder / "impatient", KINDS[0], wait=3)
    with ThreadPoolExecutor(1) as thread:
        training = thread.submit(sites.train, out, KINDS[0])
        wait_until(lambda: standing.ada.jobs()["status"].to_list() == ["waiting", "failed"], standing.logs, pause=0.1)
        command("approve", sites.folder / "lab" / "out", "ill", "--yes")
        wait_until(lambda: list(out.glob("checkpoints/train-*")), standing.logs)
        standing.process.kill()
        standing.start()
        assert training.result()["attempts"] == 2
    standing.await_status(summary(out)["job"], "finished")


def test_a_revoked_client_stops_scoring_and_keeps_its_name_and_its_model_under_a_new_key(sites, command):
    sites.provision(ONE_CLIENT)
    for party in "server", "helper", "lab":
        shutil.rmtree(sites.folder / party / "keys")
    command("keys", "init", "--out", authority := sites.folder / "authority")

    def give_key(party):
        (keys := sites.folder / party / "keys").mkdir(exist_ok=True)
        command("keys", "request", party, "--out", new := sites.folder / "new")
        said = command("keys", "sign", new / "request.pem", "--name", party, "--out", new, "--authority", authority)[1]
        shutil.copytree(new, keys, dirs_exist_ok=True)
        shutil.rmtree(new)
        return said.partition("Certificate fingerprint: ")[2].split()[0]

    stolen = [give_key(party) for party in ("server", "helper", "lab")][-1]
    for party in "helper", "lab":
        sites.start(party)
    sites.train(model := sites.folder / "model", KINDS[1])
    online, rows = Online(sites, model), applicants(sites)[:20]
    before = online.score(rows)

    assert command("keys", "revoke", sites.file("server"), stolen)[0] == 0
    online.await_health("down")
    sites.processes["lab"].await_line("server: refused lab, whose certificate is revoked")
    assert online.post(rows).status_code == 503
    with pytest.raises(colonnade.PeerError, match="lab did not join"):
        sites.predict(model, sites.folder / "scores.csv", wait=1)
    give_key("lab")
    online.await_health("ok")
    assert online.score(rows) == before

    sites.edit("server", {"clients.lab": None})
    online.await_health("down")
    assert online.post(rows).status_code == 503
    sites.edit("server", {"clients.lab": {}})
    online.await_health("ok")
    online.stop()
