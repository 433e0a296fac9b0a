import pytest

from colonnade_common.federation.idle import describe_idle
from colonnade_common.federation.loading import override, validate

FILE = {"server": {"data": "server.csv"}, "clients": {"lab": {"data": "lab.csv"}, "bank": {"data": "bank.csv"}}}
LINEAR, TREES, OPEN = {"job.model": "linear"}, {"job.model": "trees"}, {"job.protection": "open"}
FROZEN, DDSAE = {"splitnn.frozen": True}, {"clients.lab.encoder.kind": "ddsae"}
SIGNALS = {"clients.lab.signal": {"column": "row", "array": "all.npy"}}
VALIDATED = {"job.validation_fraction": 0.1}


def notes(tmp_path, job, settings, **options):
    config = validate(override(FILE, {**job, **settings}), folder=tmp_path, source="federation.toml")
    return describe_idle(config, settings, **{"trial": True, **options})


@pytest.mark.parametrize(
    ("key", "value", "idle_in", "acts_in"),
    [
        ("splitnn.class_weight", "balanced", LINEAR, {}),
        ("linear.l2", 3, TREES, LINEAR),
        ("job.test_fraction", 0.5, {"job.split_column": "part"}, {}),
        ("job.patience", 3, {**VALIDATED, **LINEAR}, {**VALIDATED, **TREES}),
        ("select.alpha", 0.1, {"select.eliminate": False}, {}),
        ("splitnn.pipeline", 2, {**OPEN, **FROZEN}, OPEN),
        ("privacy.gradient_noise", 2, {**OPEN, **FROZEN}, OPEN),
        ("server.positive", "a", {"job.task": "multiclass"}, {}),
        ("server.encoder.layers", [4], TREES, FROZEN),
        ("clients.lab.encoder.layers", [4], FROZEN, {}),
        ("clients.lab.encoder.layers", [4], {**LINEAR, **SIGNALS}, {**LINEAR, **SIGNALS, **DDSAE}),
        ("clients.lab.encoder.kind", "ddsae", LINEAR, {**LINEAR, **SIGNALS}),
        ("clients.lab.encoder.cut", 4, DDSAE, {**DDSAE, **SIGNALS}),
        ("clients.lab.encoder.jitter", 1, {**DDSAE, **SIGNALS}, {**DDSAE, **SIGNALS, **OPEN}),
        ("clients.lab.device", "cuda", {}, DDSAE),
        ("server.device", "cuda", {**OPEN, **LINEAR}, OPEN),
        ("clients.lab.privacy.code_epsilon", 1, TREES, FROZEN),
        ("clients.lab.privacy.code_delta", 1e-6, FROZEN, {**FROZEN, "clients.lab.privacy.code_epsilon": 1}),
        ("clients.lab.relay", "labs", {}, {"clients.bank.relay": "labs"}),
        ("helper.certificate_name", "a.example", {"helper.enabled": False}, {}),
    ],
)
def test_a_setting_is_announced_only_in_a_job_on_which_it_does_not_act(tmp_path, key, value, idle_in, acts_in):
    [note] = notes(tmp_path, idle_in, {key: value})
    assert note.startswith(f"{key} has no effect: ")
    assert notes(tmp_path, acts_in, {key: value}) == []


@pytest.mark.parametrize(
    ("key", "value", "idle_in", "acts_in"),
    [
        ("splitnn.epochs", 3, {"scoring": True}, {}),
        ("clients.lab.data", "new.csv", {"scoring": True}, {}),
        ("clients.lab.predict_data", "new.csv", {}, {"scoring": True}),
        ("server.accept_drift", True, {}, {"scoring": True}),
        ("clients.lab.policy.allow_open", True, {"trial": False}, {}),
        ("clients.lab.accept_drift", True, {"trial": False, "scoring": True}, {"scoring": True}),
        ("server.address", "127.0.0.1:1", {}, {"trial": False}),
    ],
)
def test_a_setting_is_announced_only_by_a_command_that_does_not_read_it(tmp_path, key, value, idle_in, acts_in):
    [note] = notes(tmp_path, {}, {key: value}, **idle_in)
    assert note.startswith(f"{key} has no effect: ")
    assert notes(tmp_path, {}, {key: value}, **acts_in) == []


def test_a_setting_of_a_client_that_is_then_removed_is_announced(tmp_path):
    settings = {"clients.bank.exclude": ["age"], "clients.bank": None}
    assert notes(tmp_path, {}, settings) == ["clients.bank.exclude has no effect: that client is left out."]
