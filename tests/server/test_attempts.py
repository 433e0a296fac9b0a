"""A client cannot bring other inputs to a job that the server takes for a repeat."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from colonnade_client.service import _consider, serve_offer
from colonnade_client.site.approval import approve_pending
from colonnade_client.site.site import Site
from colonnade_common.errors import PolicyError
from colonnade_common.federation.schema import Federation
from colonnade_common.storage.ledger import Ledger
from colonnade_server.labels.table import LabelledTable
from colonnade_server.studies.study import Study

WHO = "server at here"


@pytest.fixture
def parties(tmp_path):
    """A study at the server, and a client that answers its proposals under the settings in `lab`."""
    (table := tmp_path / "table.csv").write_text("id,x,y\n" + "".join(f"p{k},{k / 7},{k % 2}\n" for k in range(60)))
    server, lab = {"data": table, "id": "id", "label": "y", "ledger_folder": tmp_path}, {"data": table, "id": "id"}

    def config():
        return Federation.model_validate({"job": {"model": "linear"}, "server": server, "clients": {"lab": lab}})

    ledger = Ledger(tmp_path / "lab" / "ledger.jsonl")
    site = Site("lab", config, lambda _: None, tmp_path.joinpath, ledger, approves=approve_pending)
    requests = {"lab": config().request("lab")}
    study = Study.of_table(config(), LabelledTable(config()), requests, job="a" * 32, series="b" * 32)
    link = SimpleNamespace(send=AsyncMock(), close=AsyncMock(), flows=list, failure=None)
    link.receive = lambda _: _consider(site, WHO, link, study.offer("lab"))

    def attempt():
        asyncio.run(study.ask({"lab": link}))
        return study.digest

    return SimpleNamespace(attempt=attempt, lab=lab, site=site, link=link, study=study)


def test_an_attempt_repeats_another_only_on_a_locked_table(parties):
    assert parties.attempt() == parties.attempt()
    parties.lab["policy"] = {"approve": "all"}
    assert parties.attempt() != parties.attempt()


def test_a_client_refuses_a_job_if_its_settings_have_changed_since_its_verdict(parties):
    parties.attempt()
    parties.lab["seed"], study = 1, parties.study
    with pytest.raises(PolicyError, match="its settings changed"):
        asyncio.run(serve_offer(parties.site, WHO, parties.link, study.offer("lab"), study.verdicts["lab"]))
