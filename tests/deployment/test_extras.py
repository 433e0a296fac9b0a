"""A base install runs sealed jobs, and names the extra that anything else needs."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from colonnade_common import extras
from colonnade_common.config.encoders import DdsaeSettings
from colonnade_common.config.steps import AutoencoderSettings
from colonnade_common.data.codes import Coder
from colonnade_common.data.records import read_record
from colonnade_common.data.steps.projections import fit_projection
from colonnade_common.errors import ConfigError, PolicyError

BASE_PATH = os.pathsep.join(filter(None, [str(Path(__file__).parent / "base_install"), os.environ.get("PYTHONPATH")]))
OPEN = {"job.protection": "open"}
DDSAE = {"clients.lab.encoder": {"kind": "ddsae"}}
AUTOENCODER = {"clients.lab.prepare": [{"step": "autoencoder"}]}


@pytest.fixture
def base_install(monkeypatch):
    """For this process, which may have imported the extras already."""
    monkeypatch.setattr(extras, "find_spec", lambda _: None)


@pytest.mark.slow
def test_a_client_refuses_what_needs_an_extra_by_its_name_and_serves_the_next_job(sites, tmp_path):
    sites.prefixes = {party: ["env", f"PYTHONPATH={BASE_PATH}"] for party in ("helper", "lab")}
    sites.provision().allow_open().start_services()
    jobs = {"an open split network": OPEN, "the DDSAE": DDSAE, "the autoencoder step": AUTOENCODER}
    for purpose, settings in jobs.items():
        with pytest.raises(PolicyError, match=f"lab: refuses the job: {purpose} needs the extra `torch`"):
            sites.train(tmp_path / purpose, settings)
        assert sites.settled_ledger("lab")[-1]["status"] == "refused"
    assert sites.train(tmp_path / "sealed")["status"] == "finished"
    assert 'pip install ".[torch]"' in sites.processes["lab"].log


def test_the_server_names_its_extra_before_it_waits_for_anyone(sites, tmp_path, base_install):
    sites.provision()
    for settings in OPEN, {"server.encoder": {"kind": "ddsae"}}, {"server.prepare": [{"step": "autoencoder"}]}:
        with pytest.raises(ConfigError, match="needs the extra `torch`"):
            sites.train(tmp_path / "job", settings)


@pytest.mark.parametrize(
    ("extra", "use"),
    [
        ("torch", lambda rows: fit_projection(AutoencoderSettings(), rows, seed=0)),
        ("torch", lambda rows: Coder.fit(DdsaeSettings(), rows, rows, seed=0, device="cpu")),
        ("signals", lambda _: read_record(Path("record"), None, "ecg")),
    ],
)
def test_each_use_of_an_extra_names_it_here_and_to_peers(base_install, extra, use):
    with pytest.raises(ConfigError, match=re.escape(f'pip install ".[{extra}]"')) as caught:
        use(np.eye(3))
    assert f"`{extra}`" in caught.value.public


@pytest.mark.parametrize(
    ("party", "settings", "level", "words"),
    [
        ("server", OPEN, "fault", "an open split network needs the extra `torch`"),
        ("lab", DDSAE, "fault", "the DDSAE needs the extra `torch`"),
        ("lab", {"clients.lab.device": "cuda"}, "fault", 'device = "cuda" needs the extra `torch`'),
        ("lab", {"clients.lab.signal": {"column": "lab_0", "folder": "."}}, "fault", "needs the extra `signals`"),
        ("lab", {"clients.lab.policy.allow_open": True}, "warning", "the policy allows an open split network, but"),
    ],
)
def test_check_names_a_missing_extra_once(sites, command, base_install, party, settings, level, words):
    assert "extra" not in command("check", sites.provision().file(party))[1].replace(str(sites.folder), "")
    sites.edit(party, settings)
    (line,) = (line for line in command("check", sites.file(party))[1].splitlines() if "the extra" in line)
    assert line.split()[0] == level and words in line


def test_check_finds_a_device_that_is_not_there(sites, command):
    sites.provision().edit("lab", {"clients.lab.device": "cuda:63"})
    assert 'fault    torch cannot compute on device = "cuda:63"' in command("check", sites.file("lab"))[1]
