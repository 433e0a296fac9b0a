"""What an analyst may set."""

import typing
from pathlib import Path

import pytest

from colonnade_common.errors import ConfigError, PolicyError
from colonnade_common.federation.loading import models_in, override, validate
from colonnade_common.federation.schema import Federation
from colonnade_server.standing.asking import Submission, askable, new_job

DOCUMENT = {
    "server": {"data": "a.csv", "id": "id", "label": "y", "exclude": ["name"], "listen": "127.0.0.1:1"},
    "helper": {"address": "127.0.0.1:2"},
    "linear": {"l2": 3.0},
    "clients": {"lab": {"privacy": {}}},
}


def loader(operators=None):
    return lambda asked: validate(override(DOCUMENT, {**(operators or {}), **asked}), folder=Path(), source="the file")


def submit(settings, operators=None, kind="train"):
    load = loader(operators)
    job = new_job(Submission(kind=kind, settings=settings), load({}), load, by="ada")
    return job, load(job.settings)


def fields(table=Federation, prefix=""):
    """Yield every dotted key of the whole file, tables too, with its type."""
    for name, field in table.model_fields.items():
        yield (key := f"{prefix}{name}"), field.annotation
        for inner in models_in(field.annotation):
            yield from fields(inner, f"{key}.lab." if key == "clients" else f"{key}.")


def types_in(annotation):
    return [annotation, *(own for argument in typing.get_args(annotation) for own in types_in(argument))]


def nested(key, value):
    name, _, rest = key.partition(".")
    return {name: nested(rest, value) if rest else value}


def test_no_key_outside_the_list_can_be_set_or_removed_in_any_spelling():
    keys = askable(loader()({}))
    others = {key for key, _ in fields() if not any(f"{key}.".startswith(f"{own}.") for own in keys)} - {"select"}
    assert others >= {
        *("server", "server.data", "server.data.query", "server.id", "server.exclude", "server.types", "server.link"),
        *("server.listen", "server.cluster", "server.ledger_folder", "server.policy.max_bits_per_row", "tls.key"),
        *("helper.address", "helper.enabled", "network.transcripts", "job.seed", "job.split_seed", "job.protection"),
        *("linear.accept_label_exposure", "select.accept_label_exposure", "privacy.label_epsilon", "study.name"),
        *("study.jobs", "study.show_owners", "study.show_cohort", "clients.lab.certificate_name"),
        *("clients.lab.policy.approve", "clients.lab.privacy.bin_epsilon", "clients.lab.relay"),
    }
    for key in (
        *others,
        "clients.lab",
        "clients.newcomer.optional",
        "",
        ".",
        "server..data",
        "job.modelx",
        " server.data",
    ):
        for settings in ({key: "x"}, {key: None}, nested(key, "x"), nested(key, None)):
            with pytest.raises(PolicyError, match="not a setting that an analyst can change"):
                submit(settings)


def test_nothing_within_the_list_is_a_path():
    keys = askable(loader()({}))
    within = [kind for key, kind in fields() if any(f"{key}.".startswith(f"{own}.") for own in keys)]
    assert len(within) > 100 and not any(Path in types_in(kind) for kind in within)


def test_a_table_changes_only_the_keys_that_it_has():
    job, config = submit({"server": {"positive": "yes"}, "linear": {"max_iterations": 3}, "job": {}, "select": {}})
    assert job.settings == {"server.positive": "yes", "linear.max_iterations": 3, "select": {}}
    assert (config.server.exclude, config.linear.l2, bool(config.select)) == (["name"], 3, True)
    assert "linear.max_iterations has no effect" in job.notes[0]


def test_an_analyst_cannot_turn_the_operators_defended_open_job_into_one_that_gives_the_labels_away():
    defended = {"job.model": "trees", "job.protection": "open", "clients.lab.privacy.bin_epsilon": 2}
    assert submit({"trees.rounds": 3}, defended)[1].protection == "open"
    with pytest.raises(PolicyError, match="another kind of open job"):
        submit({"job.model": "splitnn"}, defended)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"trees.round": 3}, PolicyError, "Did you mean trees.rounds"),
        ({"trees.rounds": 0}, ConfigError, "trees.rounds: should be greater"),
        ({"server.label": None}, ConfigError, "label is not set"),
        ({"job.patience": 3}, ConfigError, "needs validation rows"),
    ],
)
def test_a_fault_is_named_before_the_job_is_queued(settings, error, words):
    with pytest.raises(error, match=words):
        submit(settings)
