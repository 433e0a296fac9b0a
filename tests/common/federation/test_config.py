import re

import pytest

from colonnade_client.site.policy import agree_to_train
from colonnade_common.errors import ConfigError, PolicyError
from colonnade_common.federation.loading import load_config, parse_assignments, validate
from scripts import reference


def config_of(document, tmp_path):
    return validate(document, folder=tmp_path, source="federation.toml")


def test_the_reference_is_in_step_with_the_schema():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run `make reference`."


def test_every_fault_is_reported_at_once_with_the_nearest_key(tmp_path):
    document = {
        "job": {"test_fraction": 2},
        "splitn": {},
        "clients": {"lab": {"prepare": [{"step": "pca", "varience": 0.9}], "encoder": {"layer": [4]}}},
    }
    with pytest.raises(ConfigError) as caught:
        config_of(document, tmp_path)
    for words in (
        "has 4 faults",
        "job.test_fraction: should be less than 1, not 2",
        "splitn is not a known key. Did you mean splitnn?",
        "clients.lab.prepare[0].varience is not a known key. Did you mean variance?",
        "clients.lab.encoder.layer is not a known key. Did you mean layers?",
    ):
        assert words in str(caught.value)


@pytest.mark.parametrize("name", ["server", "Helper", "../lab", "two words"])
def test_a_client_cannot_take_a_role_or_a_path_as_its_name(tmp_path, name):
    with pytest.raises(ConfigError, match=re.escape(f'"{name}" cannot name a client')):
        config_of({"clients": {name: {}}}, tmp_path)


def test_paths_are_relative_to_the_file_and_set_overrides_it(tmp_path):
    (tmp_path / "federation.toml").write_text('[server]\r\ndata = "a/b.csv"\r\n', encoding="utf-8-sig")
    settings = parse_assignments(["splitnn.head=[4, 2]", "job.model=trees", "server.positive=1"])
    config = load_config(tmp_path / "federation.toml", settings)
    assert (config.server.data, config.server.positive) == (tmp_path / "a" / "b.csv", "1")
    assert (config.splitnn.head, config.job.model) == ([4, 2], "trees")


def test_a_pin_applies_where_the_server_is_silent_and_refuses_anything_else(tmp_path):
    pca = {"prepare": [{"step": "pca", "components": 2}]}
    site = config_of({"clients": {"lab": pca}}, tmp_path).clients["lab"]

    def asked(client):
        return agree_to_train(site, config_of({"clients": {"lab": client}}, tmp_path).request("lab"))

    assert asked({}).prepare == asked(pca).prepare == site.prepare
    with pytest.raises(PolicyError, match="pinned `prepare`"):
        asked({"prepare": []})
