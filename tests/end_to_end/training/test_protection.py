"""Sealed and open jobs: who must ask for which, and what each party is told."""

import math
from collections import Counter

import pytest

from colonnade import ConfigError, PolicyError
from colonnade.runs import TRANSCRIPTS
from colonnade_common.link.transcript import ENGINE, replay
from colonnade_common.models import SPECS
from colonnade_common.wire.shares_pb2 import Masked
from colonnade_common.wire.splitnn_pb2 import Embedding, Gradient
from support import QUICK, open_job, synthetic_tables

BOTH_KEYS = 'protection = "open" under \\[job\\].*allow_open = true'
PCA = [{"step": "pca", "components": 2}]
# A site's limit, the job, a client's defence that meets the limit, and one that just misses it.
LIMITS = {
    "max_code_epsilon": (8, {"splitnn.frozen": True, "clients.lab.prepare": PCA}, "code_epsilon", 8.1),
    "max_bin_epsilon": (4, QUICK["trees"], "bin_epsilon", 4.1),
    "min_decorrelation": (0.5, {}, "decorrelation", 0.4),
}


@pytest.fixture
def pair():
    return {party: table for party, table in synthetic_tables().items() if party != "bank"}


def opened(summary):
    return {(entry["to"], entry["what"]): entry["values"] for entry in summary["opened"]}


@pytest.mark.parametrize(
    "job", [{}, {**QUICK["trees"], "clients.lab.privacy.bin_epsilon": 1}], ids=["splitnn", "trees"]
)
def test_a_default_site_refuses_an_open_job_before_it_sends_anything(train, pair, tmp_path, job):
    with pytest.raises(PolicyError, match=r"^lab: refuses an open job.*allow_open = true"):
        train(pair, {**job, "job.protection": "open"}, record=True)
    heard = replay(tmp_path / "0/run" / TRANSCRIPTS, receiver="server", sender="lab")
    assert [type(message).__name__ for message in heard] == ["Verdict", "Abort"]


@pytest.mark.parametrize("rule", LIMITS)
def test_a_limit_on_a_defence_is_consent_to_the_open_jobs_that_meet_it(train, pair, rule):
    limit, job, defence, short = LIMITS[rule]
    job = {**job, "job.protection": "open", f"clients.lab.policy.{rule}": limit}
    with pytest.raises(PolicyError, match=f"^lab: requires a defence.*{defence}"):
        train(pair, {**job, f"clients.lab.privacy.{defence}": short})
    run = train(pair, {**job, f"clients.lab.privacy.{defence}": limit})
    assert [summary["protection"] for summary in run.parties.values()] == ["open", "open"]


def test_a_job_with_no_helper_names_the_two_lines_that_allow_it(train, pair):
    with pytest.raises(ConfigError, match=f"needs a helper.*nearly all of a client's columns.*{BOTH_KEYS}"):
        train(pair, {"helper.enabled": False})
    assert train(pair, {"helper.enabled": False, **open_job("lab")}).summary["helper"] is False


def test_trees_with_no_helper_also_ask_for_randomised_bins(train, pair):
    with pytest.raises(ConfigError, match=f"with bin_epsilon at every client.*{BOTH_KEYS}"):
        train(pair, {**QUICK["trees"], "helper.enabled": False, **open_job("lab")})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("splitnn.codec", "int8"),
        ("privacy.gradient_noise", 15),
        ("clients.lab.privacy.decorrelation", 0.5),
    ],
)
def test_a_setting_of_open_jobs_is_an_error_in_a_sealed_one(train, pair, key, value):
    with pytest.raises(ConfigError, match=f"{key.split('.')[-1]} needs an open job.*{BOTH_KEYS}"):
        train(pair, {key: value})


def test_a_model_with_no_open_protocol_stays_sealed(train, pair):
    run = train(pair, {**QUICK["linear"], "job.protection": "open"})
    assert [summary["protection"] for summary in run.parties.values()] == ["sealed", "sealed"]


@pytest.mark.slow
@pytest.mark.parametrize("model", QUICK)
def test_every_summary_counts_what_was_opened_and_the_rounds(train, model):
    run = train(synthetic_tables(), QUICK[model], record=True)
    counts = opened(run.summary)
    assert counts["server", "scores"] == 60 and counts["server", "loss"] >= len(run.summary["curve"])
    assert {what for _, what in counts} <= {opening.what for opening in SPECS[model].opens}
    for party, summary in run.parties.items():
        assert (summary["protection"], opened(summary)) == ("sealed", counts)
        learnt = Counter()
        for message in run.received(party, ENGINE) if party == "server" or model != "splitnn" else ():
            learnt[message.what] += len(message.values) // 8
        assert learnt == {what: values for (to, what), values in counts.items() if to in (party, "everyone")}
    # A client of two waits once for each block of masked values that it sends, or nearly.
    sent = sum(isinstance(message, Masked) for message in run.received("server", "lab"))
    for summary in run.parties.values():
        assert summary["wire"]["rounds"] == pytest.approx(sent, abs=25)


def test_an_open_job_counts_the_embeddings_and_gradients_that_crossed(train, pair):
    run = train(pair, {**open_job("lab"), "job.validation_fraction": 0.1}, record=True)

    def crossed(receiver, sender, kind):
        return sum(math.prod(m.values.numbers.shape) for m in run.received(receiver, sender) if isinstance(m, kind))

    expected = {
        ("server", "embeddings"): crossed("server", "lab", Embedding),
        ("lab", "gradients"): crossed("lab", "server", Gradient),
    }
    assert [opened(summary) for summary in run.parties.values()] == [expected] * 2


def test_a_site_that_must_approve_gets_the_same_metrics_and_no_score_is_opened(train, pair):
    whole = train(pair, QUICK["linear"])
    run = train(pair, {**QUICK["linear"], "clients.lab.policy.approve": "ask"}, report=True)
    assert run.summary["test"] == pytest.approx(whole.summary["test"], abs=0.01)
    assert run.predictions.is_empty() and run.predictions.columns == whole.predictions.columns
    assert ("server", "scores") not in opened(run.summary) and run.summary["study"]["approved_by"] == ["lab"]
