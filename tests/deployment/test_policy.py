import datetime

import psutil
import pytest

from colonnade_client.site.policy import check_forecast
from colonnade_common.errors import ConfigError, PolicyError
from colonnade_common.federation.policy import Policy
from colonnade_common.models import SPECS
from colonnade_common.models.plan import Forecast
from colonnade_common.storage.checkpoints import CheckpointStore
from deployment.sites import CLIENTS, ROWS, UNSHARED, assert_same_scores, received, wait_until
from support import QUICK

TRAINING_ROWS = ROWS * 4 // 5
YESTERDAY = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(days=1)
LINEAR, OPEN = QUICK["linear"], {"job.protection": "open"}
WIDE = {**OPEN, "clients.lab.encoder": {"kind": "mlp", "layers": [9]}}

# The rule, a value that refuses the job, the nearest one that allows it, and the job.
RULES = {
    "models": (["splitnn", "linear"], ["trees"], {"job.model": "trees"}),
    "min_rows": (TRAINING_ROWS + 1, TRAINING_ROWS, {}),
    "max_width": (8, 9, WIDE),
    "expires": (YESTERDAY, YESTERDAY + datetime.timedelta(days=2), {}),
    "allow_open": (False, True, OPEN),
    "max_memory_gb": (0.001, 1, {}),
    "max_traffic_gb": (0.0001, 0.1, {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_a_site_refuses_what_its_policy_forbids_until_it_changes_its_own_file(running, tmp_path, rule):
    refusing, allowing, job = RULES[rule]
    running.allow_open().edit("lab", {f"clients.lab.policy.{rule}": refusing})
    # The server's copy of the rule counts for nothing.
    job = {**job, f"clients.lab.policy.{rule}": allowing, "network.transcripts": tmp_path / "heard"}
    with pytest.raises(PolicyError, match=f"^lab: .*{rule}"):
        running.train(tmp_path / "refused", job)
    end = running.settled_ledger("lab")[-1]
    assert end["status"] == "refused" and rule in end["reason"]
    for kind in "Embedding", "Masked":
        assert not received(tmp_path / "heard", "server", "lab", kind)

    running.edit("lab", {f"clients.lab.policy.{rule}": allowing})
    assert running.train(tmp_path / "allowed", job)["status"] == "finished"


def test_a_large_test_fraction_does_not_get_around_min_rows(running, tmp_path):
    running.edit("lab", {"clients.lab.policy.min_rows": 500})
    with pytest.raises(PolicyError, match=r"^lab: refuses to train on 60 rows"):
        running.train(tmp_path / "refused", {"job.test_fraction": 0.9})
    running.train(tmp_path / "allowed", {**LINEAR, "job.test_fraction": 0.1})
    end = running.settled_ledger("lab")[-1]
    assert (end["rows"], end["train_rows"]) == (ROWS + UNSHARED, ROWS * 9 // 10)


@pytest.mark.parametrize("job", [{}, {**OPEN, "splitnn.pipeline": 64, "splitnn.batch_size": 8}])
def test_the_default_policy_refuses_an_encoder_that_would_take_gigabytes(running, tmp_path, job):
    # In a sealed job the bank would refuse too, and either refusal could come first.
    job = {**job, "clients.bank": None, "clients.lab.encoder": {"kind": "mlp", "layers": [2048] * 7 + [8]}}
    with pytest.raises(PolicyError, match=r"^lab: .* max_memory_gb"):
        running.allow_open().train(tmp_path, job)


def test_a_forecast_beyond_the_limit_on_disk_is_refused():
    check_forecast(Policy(max_disk_gb=3), forecast := Forecast(memory=0, traffic=0, disk=3 * 10**9))
    with pytest.raises(PolicyError, match="max_disk_gb is 2"):
        check_forecast(Policy(max_disk_gb=2), forecast)


@pytest.mark.slow
def test_a_job_whose_every_forecast_is_within_the_limit_is_stopped_when_their_sum_is_not(running, tmp_path):
    job = {"splitnn.epochs": 15, "job.folds": 3}
    running.train(tmp_path / "measured", job)
    whole = running.settled_ledger("lab")[-1]
    limit = 0.9 * (whole["bytes_sent"] + whole["bytes_received"])
    running.edit("lab", {"clients.lab.policy.max_traffic_gb": limit / 1e9})
    with pytest.raises(PolicyError, match=r"^lab: stopped the job, .* max_traffic_gb"):
        running.train(tmp_path / "stopped", job)
    assert running.settled_ledger("lab")[-1]["status"] == "refused" and not (tmp_path / "stopped" / "model").exists()


def test_a_policy_that_expires_stops_the_job_that_is_running(running, tmp_path):
    server = running.start_server(tmp_path, {"splitnn.epochs": 10_000, "job.checkpoint_seconds": 0})
    wait_until(lambda: "train" in CheckpointStore(tmp_path).latest(), lambda: server.log)
    running.edit("lab", {"clients.lab.policy.expires": YESTERDAY})
    assert server.wait() == 4 and f"its policy expired on {YESTERDAY}" in server.log
    assert running.settled_ledger("lab")[-1]["status"] == "refused"


@pytest.mark.slow
def test_a_client_stops_computing_when_its_job_is_stopped_and_serves_the_next(running, tmp_path):
    lab = psutil.Process(running.processes["lab"].popen.pid)

    def is_busy():
        return lab.cpu_percent(interval=0.5) > 5

    running.edit("lab", {"network.transcripts": str(heard := tmp_path / "heard"), "network.redial_seconds": 2})
    step = '--set=clients.lab.prepare=[{step = "autoencoder", steps = 1000000}]'
    server = running.start("server", "--out", tmp_path / "stopped", step)
    wait_until(lambda: heard.exists() and received(heard, "lab", "server", "Split"), lambda: server.log)
    wait_until(is_busy)
    server.popen.terminate()
    assert server.wait() == 143
    assert running.train(tmp_path / "next")["attempts"] == 1
    wait_until(lambda: not is_busy())


def test_a_refusal_ends_the_servers_command_with_status_4(running, tmp_path):
    running.edit("bank", {"clients.bank.policy.models": ["splitnn"]})
    server = running.start_server(tmp_path, {"job.model": "trees", "clients.bank.policy.models": ["trees"]})
    assert server.wait() == 4
    assert 'bank: refuses model = "trees"' in server.log
    assert "clients.bank.policy.models has no effect: each site sets that in its own file." in server.log


def test_scoring_ends_with_the_policy(running, tmp_path):
    running.train(tmp_path / "model")
    running.edit("lab", {"clients.lab.policy.expires": YESTERDAY})
    with pytest.raises(PolicyError, match=r"^lab: .*expired"):
        running.predict(tmp_path / "model", tmp_path / "scores.csv")
    assert not (tmp_path / "scores.csv").exists()

    running.edit("lab", {"clients.lab.policy.expires": None})
    statuses = running.predict(tmp_path / "model", tmp_path / "scores.csv")["status"]
    assert dict(statuses.value_counts().rows()) == {"ok": ROWS, "unmatched": UNSHARED}


def test_an_open_model_warns_and_needs_consent_in_scoring_too(running, tmp_path, caplog):
    running.allow_open().train(tmp_path / "model", OPEN)
    earlier = {client: len(running.processes[client].log) for client in CLIENTS}
    caplog.clear()
    caplog.set_level("WARNING", "colonnade_server")
    running.predict(tmp_path / "model", tmp_path / "scores.csv")
    for log in caplog.text, *(running.processes[client].log[start:] for client, start in earlier.items()):
        assert "This is an open job. The server gets an embedding of every row" in log
    offer, end = running.settled_ledger("lab")[-2:]
    assert (offer["protection"], offer["opens"]["client"], end["scored_rows"]) == ("open", [], ROWS)
    assert "nearly all of a client's columns" in offer["opens"]["server"][0]

    running.edit("lab", {"clients.lab.policy.allow_open": None})
    with pytest.raises(PolicyError, match=r"^lab: refuses an open job"):
        running.predict(tmp_path / "model", tmp_path / "again.csv")


def test_a_site_can_pin_its_encoder(running, tmp_path):
    running.allow_open().edit("lab", {"clients.lab.encoder": {"kind": "mlp", "layers": [3]}})
    with pytest.raises(PolicyError, match=r"^lab: .*pinned `encoder`"):
        running.train(tmp_path / "refused", WIDE)
    assert running.train(tmp_path / "sealed")["splitnn"]["widths"]["lab"] == 3
    running.train(tmp_path / "silent", {**OPEN, "network.transcripts": tmp_path / "heard"})
    assert {m.values.numbers.shape[1] for m in received(tmp_path / "heard", "server", "lab", "Embedding")} == {3}


def test_the_ledger_says_who_asked_for_what_and_only_grows(running, tmp_path):
    running.train(tmp_path / "earlier")
    before = running.settled_ledger("lab")
    result = running.train(tmp_path / "job", {"job.model": "trees", "job.purpose": 'Study "7"\nof falls'})
    entries = running.settled_ledger("lab")
    offer, *spending, end = entries[len(before) :]

    assert entries[: len(before)] == before and {entry["event"] for entry in spending} == {"spent"}
    assert (offer["job"], offer["decision"], offer["model"]) == (result["job"], "accepted", "trees")
    assert offer["purpose"] == 'Study "7"\nof falls' and offer["asked_by"].startswith("server.colonnade")
    assert (end["job"], end["status"], end["rows"]) == (result["job"], "finished", ROWS + UNSHARED)
    assert (offer["protection"], end["opened"], end["scored_rows"]) == (
        "sealed",
        result["opened"],
        ROWS - TRAINING_ROWS,
    )
    assert offer["opens"]["server"] == [opening.words for opening in SPECS["trees"].opens if opening.to != "client"]
    assert offer["opens"]["client"][:-1] == [*offer["opens"]["helper"], "the total gain of each of its own columns"]
    assert offer["opens"]["helper"] == ["each decision to stop or go on"]
    for field, side in ("bytes_sent", "from"), ("bytes_received", "to"):
        assert end[field] == sum(link["payload_bytes"] for link in result["wire"]["links"] if link[side] == "lab")


def test_two_organisations_need_no_helper_and_get_the_same_model(running, tmp_path):
    pair = {**OPEN, "clients.bank": None}
    running.allow_open().train(tmp_path / "helped", pair)
    helper_log = running.processes["helper"].log
    result = running.train(
        tmp_path / "alone", {**pair, "helper.enabled": False, "network.transcripts": tmp_path / "heard"}
    )

    assert (result["helper"], result["rows"]["aligned"]) == (False, ROWS)
    assert running.processes["helper"].log.count("opened") == helper_log.count("opened")
    assert b"lab-1" not in (tmp_path / "heard" / "server.from.lab.frames").read_bytes()
    assert_same_scores(tmp_path / "alone", tmp_path / "helped")


@pytest.mark.parametrize("job", [{}, {**LINEAR, **OPEN}, {"job.model": "trees"}, {**OPEN, "select.alpha": 0.05}])
def test_what_needs_a_helper_is_refused_without_one_before_any_link_opens(running, tmp_path, job):
    with pytest.raises(ConfigError, match="needs a helper"):
        running.train(tmp_path / "job", {**job, "helper.enabled": False, "network.transcripts": tmp_path / "heard"})
    assert not (tmp_path / "heard").exists()
