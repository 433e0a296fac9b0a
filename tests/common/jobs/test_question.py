from pathlib import Path

import pytest

from colonnade_common.errors import ConfigError, PolicyError
from colonnade_common.federation.loading import override, validate
from colonnade_common.jobs.features import check_at_site, check_describing, check_scoring, check_training
from colonnade_common.jobs.request import Request

FILE = {
    "job": {"seed": 987654321, "split_seed": 123456789},
    "server": {"data": "secret.csv", "id": "secret", "label": "y", "address": "secret:1"},
    "clients": {"lab": {"data": {"query": "SELECT secret", "url_env": "secret"}}, "bank": {"exclude": ["secret"]}},
    "helper": {"address": "secret:2"},
    "tls": {"key": "secret.pem"},
}
OPEN = {"job.protection": "open"}
RELAY = {"clients.lab.relay": "group", "clients.bank.relay": "group"}
COX = {"job.model": "linear", "server.time": "days"}
NOISY = {"job.model": "trees", "clients.lab.privacy.bin_epsilon": 2}


def config(settings):
    return validate(override(FILE, settings), folder=Path(), source="the config")


def test_a_question_holds_no_path_secret_or_address_and_asks_the_same():
    whole = config({"job.folds": 3, "clients.lab.prepare": [{"step": "pca"}], "splitnn.epochs": 7})
    text = whole.question().model_dump_json()
    assert not any(word in text for word in ("secret", "987654321", "123456789"))
    assert [whole.question().request(name) for name in whole.clients] == list(map(whole.request, whole.clients))


@pytest.mark.parametrize("settings", [{}, OPEN | RELAY, COX | {"job.folds": 3}, NOISY, {"select": {}} | OPEN])
def test_features_that_combine_are_let_through(settings):
    assert check_training(config(settings), helped=True) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (OPEN | {"job.folds": 3}, "folds or contributions needs a sealed job"),
        (OPEN | {"job.test_fraction": 0}, "leaving out the test needs a sealed job"),
        (OPEN | {"clients.lab.optional": True}, "optional client needs a sealed job.* at lab"),
        (RELAY | {"job.model": "trees"}, 'relay group needs model = "splitnn"'),
        (RELAY | {"select": {}}, r"relay group cannot be used with \[select\]"),
        (RELAY | {"clients.lab.optional": True}, "an optional member"),
        (RELAY | {"clients.lab.prepare": [{"step": "pca"}]}, "the same prepare"),
        (COX | {"job.model": "trees"}, 'survival needs model = "linear"'),
        (COX | {"job.task": "binary"}, "`time` under .* needs survival"),
        ({"job.task": "survival", "job.model": "linear"}, "survival needs `time`"),
        ({"server.exposure": "years"}, "needs a task of counts or costs"),
        ({"job.task": "multiclass", "job.threshold": 0.3}, "threshold needs two classes.* is multiclass"),
        ({"job.task": "poisson", "privacy.label_epsilon": 1}, "label_epsilon needs classes.* is poisson"),
        ({"job.task": "regression", "splitnn.class_weight": "balanced"}, "class_weight needs classes"),
        (COX | {"job.where": "a > 1", "job.folds": 2}, "job.where .* cannot be used with test rows"),
        ({"job.model": "trees", "job.where": "a > 1"}, "job.where .* needs a linear model"),
        ({"job.model": "linear", "server.strata": "centre"}, "`strata` .* needs survival"),
        ({"splitnn.class_weight": "balanced", "privacy.label_epsilon": 1}, "would bias"),
        ({"privacy.gradient_noise": 1, "job.model": "linear"}, "gradient_noise needs the split network"),
        ({"splitnn.codec": "int8"}, "codec needs an open job.*allow_open = true"),
        ({"clients.lab.privacy.decorrelation": 1}, "decorrelation needs an open job.*allow_open = true"),
        (NOISY | {"job.folds": 3}, "bin_epsilon cannot be used with folds"),
        (NOISY | {"job.model": "linear"}, "bin_epsilon needs the kind of job"),
        (OPEN | {"clients.lab.privacy.code_epsilon": 1}, "code_epsilon needs the kind of job.*frozen = true"),
    ],
)
def test_the_server_refuses_features_that_do_not_combine(settings, message):
    with pytest.raises(ConfigError, match=message):
        check_training(config(settings), helped=True)


def test_table_one_and_scoring_answer_to_the_same_table():
    with pytest.raises(ConfigError, match="Table 1 needs a helper"):
        check_describing(config({}), helped=False)
    with pytest.raises(ConfigError, match="Table 1 cannot be used with a relay group"):
        check_describing(config(RELAY), helped=True)
    with pytest.raises(ConfigError, match="scoring online needs a sealed job"):
        check_scoring(Request(kind="serve", model="splitnn", protection="open"), helped=True)


@pytest.mark.parametrize(
    ("asked", "own", "message"),
    [
        ({"kind": "train", "select": True}, {"signals": True}, "with signals cannot"),
        ({"kind": "train", "protection": "open", "rehearsals": 2}, {}, "needs a sealed job"),
        ({"kind": "describe"}, {"noise": True}, "without their noise"),
        ({"kind": "describe", "protection": "open"}, {}, "needs a sealed job"),
        ({"kind": "predict", "reasons": 3}, {"noise": True}, "--reasons"),
    ],
)
def test_a_site_applies_the_table_to_what_only_it_knows(asked, own, message):
    with pytest.raises(PolicyError, match=message):
        check_at_site(Request(model="splitnn", **asked), **own)
