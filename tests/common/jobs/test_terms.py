import datetime

import pytest

from colonnade_common.federation.loading import override
from colonnade_common.jobs.question import Question
from colonnade_common.jobs.register import Register
from colonnade_common.jobs.study import Proposal, name_for, today
from colonnade_common.jobs.terms import Terms
from colonnade_common.jobs.wording import in_words
from colonnade_common.storage.ledger import Ledger

FILE = {"job": {"model": "linear", "purpose": "Falls"}, "clients": {"lab": {}, "bank": {}}}
OPEN_TREES = {"job.model": "trees", "job.protection": "open", "clients": {"lab": {"privacy": {"bin_epsilon": 2}}}}


def terms(settings=None, standing=None, **table):
    question = Question.model_validate(override(FILE, settings or {}))
    facts = {"outcome": "ill", "task": "binary", "rows": 500, "table": "a", "split": "b", "describes": True, **table}
    proposal = Proposal(name="ill", study=question.study, parties=list(question.clients), **facts)
    return Terms.of(proposal, question.request("lab"), asked_by="hospital", model_job="", standing=standing)


@pytest.fixture
def register(tmp_path):
    return Register(Ledger(tmp_path / "ledger.jsonl"))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"linear.l2": 3},
        {"job.model": "splitnn"},
        {"study.jobs": 2},
        {"clients.bank": None},
        {"study.until": today()},
    ],
)
def test_a_job_that_shows_no_more_needs_no_revision(register, settings):
    register.file("approved", "ill", terms())
    assert register.study("ill").due(terms(settings)) is None


@pytest.mark.parametrize(
    ("settings", "table", "heading"),
    [
        ({"job.purpose": "Marketing"}, {}, "Purpose"),
        ({"job.model": "trees"}, {}, "The server may be shown"),
        ({"select": {}}, {}, "Each client may be shown"),
        ({"study.show_owners": True}, {}, "Each client may be shown"),
        ({"study.show_cohort": True}, {}, "Each client may be shown"),
        ({"study.jobs": 21}, {}, "Allows"),
        ({"study.until": today() + datetime.timedelta(91)}, {}, "Allows"),
        ({"clients.insurer": {}}, {}, "Clients"),
        (OPEN_TREES, {}, "Protection"),
        ({}, {"table": "c"}, "The server's list"),
        ({}, {"split": "c"}, "The server's list"),
        ({}, {"outcome": "income"}, "Outcome"),
    ],
)
def test_a_job_that_goes_further_needs_a_revision_whose_text_differs(register, settings, table, heading):
    register.file("approved", "ill", approved := terms())
    revised = register.study("ill").due(asked := terms(settings, **table))
    assert in_words(revised)[heading] != in_words(approved)[heading]
    register.file("approved", "ill", revised)
    assert register.study("ill").due(asked) is None


def test_a_proposal_states_its_bits():
    shown = in_words(terms({"study.show_owners": True}, bits_per_row=0.5))
    assert "at most 4,000 bits over the study, and 8 for each person" in shown["The server may be shown"][-1]
    assert "at most 250 bits over the study" in shown["Each client may be shown"][-1]
    assert "Each decision to stop or go on: at most 1,000,000 bits over all fits" in shown["The helper may be shown"]
    assert "no figure" in in_words(terms())["Each client may be shown"][-1]


def test_an_open_job_with_a_weaker_defence_is_another_matter(register):
    register.file("approved", "ill", terms(OPEN_TREES))
    assert register.study("ill").due(terms({**OPEN_TREES, "clients.lab.privacy.bin_epsilon": 9}))


def test_a_study_keeps_its_last_day_and_after_it_must_be_approved_again(register):
    soon = terms().model_copy(update={"until": today()})
    assert terms(standing=soon).until == today()
    register.file("approved", "ill", soon.model_copy(update={"until": today() - datetime.timedelta(1)}))
    record = register.study("ill")
    assert record.state == "ended"
    assert record.due(terms(standing=record.standing(""))).until == today() + datetime.timedelta(90)


def test_an_approval_answers_only_the_proposal_that_was_shown(register):
    register.file("proposed", "ill", terms())
    shown = register.study("ill").pending[""]
    register.file("proposed", "ill", swapped := terms({"job.purpose": "Marketing"}))
    register.file("approved", "ill", shown.terms, answers=shown.digest)
    assert register.study("ill").due(swapped) and register.study("ill").is_pending(swapped)


def test_bits_are_counted_once_and_another_process_reads_the_same_past_a_torn_line(register):
    register.spend("ill", job="1", digest="d", bits={"server": 100, "lab": 3})
    with register.ledger.path.open("a") as file:
        file.write('{"format": 1, "event": "spe')
    assert register.study("ill").bits_used == {"server": 100, "lab": 3}
    register.spend("ill", job="2", digest="d", bits={"server": 100, "lab": 3})
    register.spend("ill", job="3", digest="e", bits={"server": 20})
    for reader in register, Register(register.ledger):
        assert reader.study("ill").bits_used == {"server": 120, "lab": 3}


def test_the_servers_words_cannot_forge_a_line_of_the_text():
    assert in_words(terms({"job.purpose": "a\n  Allows\x1b[2J"}))["Purpose"] == ["a\\n  Allows\\x1b[2J"]


@pytest.mark.parametrize(("label", "name"), [("Relapse (5 y)", "relapse-5-y"), ("$(?)", "study"), ("Größe", "größe")])
def test_a_name_made_from_a_label_is_safe_in_a_shell(label, name):
    assert name_for(label) == name
