import datetime

import polars as pl
import pytest

from colonnade_common.errors import ConfigError, PolicyError
from deployment.sites import ROWS, UNSHARED, assert_same_scores, received

YESTERDAY = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(days=1)
WIDE = {"clients.lab.encoder": {"kind": "mlp", "layers": [9]}}

# The rule, a value that refuses the job, the nearest one that allows it, and the job.
RULES = {
    "models": (["splitnn", "linear"], ["trees"], {"job.model": "trees"}),
    "min_rows": (ROWS + 1, ROWS, {"job.model": "linear"}),
    "max_width": (8, 9, WIDE),
    "expires": (YESTERDAY, YESTERDAY + datetime.timedelta(days=2), {"job.model": "linear"}),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_site_refuses_what_its_policy_forbids_until_it_changes_its_own_file(running, tmp_path, rule):
    refusing, allowing, job = RULES[rule]
    running.edit("lab", {f"clients.lab.policy.{rule}": refusing})
    # The server's copy of the rule counts for nothing.
    job = {**job, f"clients.lab.policy.{rule}": allowing, "network.transcripts": tmp_path / "heard"}
    with pytest.raises(PolicyError, match=f"^lab: .*{rule}"):
        running.train(tmp_path / "refused", job)
    end = running.settled_ledger("lab")[-1]
    assert end["status"] == "refused" and rule in end["reason"]
    for kind in "Embedding", "MaskedBlock":
        assert not received(tmp_path / "heard", "server", "lab", kind)

    running.edit("lab", {f"clients.lab.policy.{rule}": allowing})
    assert running.train(tmp_path / "allowed", job)["status"] == "finished"


def test_a_refusal_ends_the_servers_command_with_status_4(running, tmp_path):
    running.edit("bank", {"clients.bank.policy.models": ["splitnn"]})
    server = running.start_server(tmp_path, {"job.model": "trees"})
    assert server.wait() == 4
    assert 'bank: refuses model = "trees"' in server.log


def test_scoring_is_limited_in_rows_and_ends_with_the_policy(running, tmp_path):
    running.train(tmp_path / "model", {"job.model": "linear"})
    running.edit("lab", {"clients.lab.policy.max_predict_rows": ROWS - 1})
    with pytest.raises(PolicyError, match=r"^lab: .*max_predict_rows"):
        running.predict(tmp_path / "model", tmp_path / "scores.csv")
    running.edit("lab", {"clients.lab.policy": {"max_predict_rows": ROWS, "expires": YESTERDAY}})
    with pytest.raises(PolicyError, match=r"^lab: .*expired"):
        running.predict(tmp_path / "model", tmp_path / "scores.csv")
    assert not (tmp_path / "scores.csv").exists()

    running.edit("lab", {"clients.lab.policy.expires": None})
    statuses = running.predict(tmp_path / "model", tmp_path / "scores.csv")["status"]
    assert dict(statuses.value_counts().rows()) == {"ok": ROWS, "unmatched": UNSHARED}


def test_disclosure_is_summed_over_jobs_and_a_repeated_question_counts_once(running, tmp_path):
    # A table of its own, so that no other test's selection counts.
    table = pl.read_csv(running.folder / "lab.csv").rename({"lab_5": "fresh"})
    table.write_csv(tmp_path / "fresh.csv")
    two_equations = 2.5 / (0.8 * ROWS)
    running.edit(
        "lab", {"clients.lab.data": str(tmp_path / "fresh.csv"), "clients.lab.policy.max_disclosure": two_equations}
    )
    job = {"job.model": "linear", "select.eliminate": False, "server.label": "server_0", "server.exclude": ["ill"]}
    for number, seed in enumerate([1, 2, 1]):
        running.train(tmp_path / str(number), {**job, "job.seed": seed})
    with pytest.raises(PolicyError, match=r"^lab: .*max_disclosure"):
        running.train(tmp_path / "third question", {**job, "job.seed": 3})


def test_a_site_can_pin_its_encoder(running, tmp_path):
    running.edit("lab", {"clients.lab.encoder": {"kind": "mlp", "layers": [3]}})
    with pytest.raises(PolicyError, match=r"^lab: .*pinned `encoder`"):
        running.train(tmp_path / "refused", WIDE)
    running.train(tmp_path / "silent", {"network.transcripts": tmp_path / "heard"})
    assert {m.values.numbers.shape[1] for m in received(tmp_path / "heard", "server", "lab", "Embedding")} == {3}


def test_the_ledger_says_who_asked_for_what_and_only_grows(running, tmp_path):
    running.train(tmp_path / "earlier", {"job.model": "linear"})
    before = running.settled_ledger("lab")
    result = running.train(tmp_path / "job", {"job.model": "trees", "job.purpose": 'Study "7"\nof falls'})
    *older, offer, end = running.settled_ledger("lab")

    assert older == before
    assert (offer["job"], offer["decision"], offer["model"]) == (result["job"], "accepted", "trees")
    assert offer["purpose"] == 'Study "7"\nof falls' and offer["asked_by"].startswith("server.colonnade")
    assert (end["job"], end["status"], end["rows"]) == (result["job"], "finished", ROWS)
    for field, side in ("bytes_sent", "from"), ("bytes_received", "to"):
        assert end[field] == sum(link["payload_bytes"] for link in result["wire"]["links"] if link[side] == "lab")


def test_two_organisations_need_no_helper_and_get_the_same_model(running, tmp_path):
    pair = {"clients.bank": None}
    running.train(tmp_path / "helped", pair)
    helper_log = running.processes["helper"].log
    result = running.train(
        tmp_path / "alone", {**pair, "helper.enabled": False, "network.transcripts": tmp_path / "heard"}
    )

    assert (result["helper"], result["rows"]["aligned"]) == (False, ROWS)
    assert running.processes["helper"].log.count("opened") == helper_log.count("opened")
    assert b"lab-1" not in (tmp_path / "heard" / "server.from.lab.frames").read_bytes()
    assert_same_scores(tmp_path / "alone", tmp_path / "helped")


@pytest.mark.parametrize("job", [{"job.model": "linear"}, {"job.model": "trees"}, {"select.alpha": 0.05}])
def test_what_needs_a_helper_is_refused_without_one_before_any_link_opens(running, tmp_path, job):
    with pytest.raises(ConfigError, match="needs a helper"):
        running.train(tmp_path / "job", {**job, "helper.enabled": False, "network.transcripts": tmp_path / "heard"})
    assert not (tmp_path / "heard").exists()
