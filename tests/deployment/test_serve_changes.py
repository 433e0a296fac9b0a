"""`colonnade serve` while partners fail, and while tables, policies and models change."""

import re
import signal
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import pytest

import colonnade
from deployment.online import Online, applicants
from deployment.sites import CLIENTS, COLONNADE, wait_until

pytestmark = pytest.mark.slow

UNLIMITED = {f"clients.{name}.policy.max_scores_per_id": 10**6 for name in CLIENTS}
GAUGES = ("score_stability", "partners_shifted")


def trained(sites, settings):
    sites.provision({"job.model": "linear", "job.baseline": True, **settings}).start_services()
    sites.train(sites.folder / "first")
    return colonnade.Server(sites.file("server")), [row for row in applicants(sites) if row["id"].startswith("P")]


def by_id(scores):
    return {row["id"]: row for row in scores.to_dicts()}


@contextmanager
def load(online, rows):
    """Ask without a pause, and collect every answer."""
    answers, done = [], threading.Event()

    def ask(row):
        while not done.wait(0.02):
            answers.append(online.post([row]))

    with ThreadPoolExecutor(4) as callers:
        asking = [callers.submit(ask, row) for row in rows[:4]]
        try:
            yield answers
        finally:
            done.set()
    for caller in asking:
        caller.result()


def await_answer(online, answers, condition):
    seen = len(answers)
    wait_until(lambda: any(map(condition, answers[seen:])), lambda: online.process.log)


def has_status(status):
    return lambda answer: answer.status_code == 200 and answer.json()["rows"][0]["status"] == status


def test_under_load_a_partner_that_goes_gives_the_fallback_and_ok_returns_by_itself(sites):
    server, rows = trained(sites, UNLIMITED)
    together = by_id(server.predict(model=sites.folder / "first"))
    sites.processes["lab"].kill()
    alone = by_id(server.predict(model=sites.folder / "first", fallback=True, wait=0.1))
    assert {row["status"] for row in alone.values()} == {"fallback"}
    sites.start("lab")
    online = Online(sites, sites.folder / "first", "--fallback", "--deadline", 3)
    with load(online, rows) as answers:
        for party in "lab", "helper":
            await_answer(online, answers, has_status("ok"))
            sites.processes[party].kill()
            await_answer(online, answers, has_status("fallback"))
            sites.start(party)
        await_answer(online, answers, has_status("ok"))
        sites.processes["bank"].popen.send_signal(signal.SIGSTOP)
        await_answer(online, answers, has_status("fallback"))
        sites.processes["bank"].popen.send_signal(signal.SIGCONT)
        await_answer(online, answers, has_status("ok"))
    for [row] in (answer.json()["rows"] for answer in answers):
        assert row in (together[row["id"]], alone[row["id"]])
    online.stop()


def test_it_moves_to_a_model_trained_through_its_port_without_dropping_a_request(sites, command):
    server, rows = trained(sites, UNLIMITED)
    (current := sites.folder / "current").symlink_to("first")
    online = Online(sites, current)
    with load(online, rows) as answers:
        second = server.run(out=sites.folder / "second", settings={"job.model": "trees"})
        (link := sites.folder / "next").symlink_to("second")
        link.replace(current)
        await_answer(online, answers, lambda answer: answer.headers.get("Colonnade-Model") == second.summary["job"])
    runs = [colonnade.load_run(sites.folder / name) for name in ("first", "second")]
    expected = {run.summary["job"]: by_id(server.predict(model=run)) for run in runs}
    assert {answer.status_code for answer in answers} == {200}
    assert {answer.headers["Colonnade-Model"] for answer in answers} == set(expected)
    for answer in answers:
        [row] = answer.json()["rows"]
        assert row == expected[answer.headers["Colonnade-Model"]][row["id"]]

    status, said = command("models", sites.folder / "lab" / "out", "--retire", second.summary["job"][:8])
    assert status == 0 and [line.split()[5] for line in said.splitlines() if " lab " in line] == ["usable", "retired"]
    assert "retired" in [entry["event"] for entry in sites.ledger("lab")]
    online.await_health("down")
    assert "lab: has retired this model" in online.post(rows[:1]).json()["detail"]
    with pytest.raises(colonnade.PeerError, match="lab: has retired this model"):
        server.predict(model=second)


def test_while_a_client_refuses_the_next_model_the_old_one_outlives_a_restart_but_not_its_retirement(sites, command):
    _, rows = trained(sites, UNLIMITED)
    second = sites.train(sites.folder / "second")["job"]
    command("models", sites.folder / "lab" / "out", "--retire", second)
    (current := sites.folder / "current").symlink_to("first")
    online = Online(sites, current)
    before = online.post(rows[:1])
    (link := sites.folder / "next").symlink_to("second")
    link.replace(current)
    online.process.await_line("lab: has retired this model")
    sites.processes["lab"].kill()
    online.await_health("down")
    sites.start("lab")
    online.await_health("ok")
    assert online.post(rows[:1]).json() == before.json()

    command("models", sites.folder / "first", "--retire", before.headers["Colonnade-Model"])
    online.await_health("down")
    refusal = online.post(rows[:1])
    assert refusal.status_code == 503 and f"is retired. The next model, {second[:8]}" in refusal.text


def test_a_client_reads_its_table_again_when_it_changes_and_refuses_one_that_has_drifted(sites):
    _, rows = trained(sites, UNLIMITED)
    online, path = Online(sites, sites.folder / "first"), sites.folder / "lab" / "lab.csv"
    table, [before] = pl.read_csv(path), online.score(rows[:1])
    table.filter(pl.col("id") != rows[0]["id"]).write_csv(path)
    wait_until(lambda: online.score(rows[:1])[0]["status"] == "unmatched", lambda: online.process.log)
    table.with_columns(pl.col("lab_0") * 1000).write_csv(path)
    online.await_health("down")
    refusal = online.post(rows[:1])
    assert refusal.status_code == 503 and "no longer what the model was trained on" in refusal.text
    assert "lab_0" not in refusal.text + online.process.log and "lab_0" in sites.processes["lab"].log
    table.write_csv(path)
    online.await_health("ok")
    assert online.score(rows[:1]) == [before]


def test_the_metrics_show_a_partners_shift_and_the_scores_that_move_with_it(sites):
    _, rows = trained(sites, UNLIMITED)
    online, path = Online(sites, sites.folder / "first"), sites.folder / "lab" / "lab.csv"

    def gauges():
        text = online.http.get("/metrics").text
        return [float(re.search(rf"^colonnade_{name} (.+)", text, re.M)[1]) for name in GAUGES]

    online.score(rows)
    stability, shifted = gauges()
    assert stability < 0.25 and shifted == 0
    pl.read_csv(path).with_columns(pl.col("^lab_.$").abs()).write_csv(path)
    wait_until(lambda: online.score(rows[:1]) and gauges()[1] == 1, lambda: online.process.log)
    online.score(rows), online.score(rows)
    assert abs(gauges()[0] - stability) > 0.02 and "lab_0" not in online.process.log


def test_the_limit_for_one_person_survives_a_kill_and_the_ledger_sums_what_was_served(sites):
    _, (probed, other, *_) = trained(sites, {})
    online = Online(sites, sites.folder / "first")
    probes = [probed | {"server_0": value / 10} for value in range(-6, 6)]
    assert {online.score([row])[0]["status"] for row in probes} == {"ok"}
    for name in CLIENTS:
        sites.processes[name].kill()
    online.await_health("down")
    for name in CLIENTS:
        sites.start(name)
    online.await_health("ok")
    found = [online.score([row, other])[0] for row in probes]
    assert [row["status"] for row in found] == ["ok"] * 8 + ["limited"] * 4 and found[-1]["score"] is None

    online.stop()
    ledger = wait_until(lambda: [e["event"] for e in sites.ledger("lab")].count("end") == 2 and sites.ledger("lab"))
    served = [entry for entry in ledger if entry["event"] == "served"]
    assert [sum(entry[key] for entry in served) for key in ("ids_tried", "scored_rows", "limited_rows")] == [36, 32, 4]


def test_beyond_loopback_it_needs_tls_and_with_a_certificate_it_speaks_it(sites):
    _, rows = trained(sites, {})
    options = ["--model", sites.folder / "first", "--listen", "0.0.0.0:8400"]
    refused = sites.spawn([*COLONNADE, "serve", sites.file("server"), *options], "refused")
    assert refused.wait() == 2 and "--tls-certificate" in refused.log and "--insecure" in refused.log

    keys = sites.folder / "server" / "keys"
    context = ssl.create_default_context(cafile=keys / "authority.pem")
    context.check_hostname = False  # the certificate names a role
    tls = "--tls-certificate", keys / "certificate.pem", "--tls-key", keys / "key.pem"
    online = Online(sites, sites.folder / "first", *tls, scheme="https", verify=context)
    assert online.score(rows[:1])[0]["status"] == "ok"
