import asyncio
from dataclasses import replace

import pytest

from colonnade_common.certificates import Authority, fingerprint_of
from colonnade_common.errors import PeerError
from colonnade_common.federation.peers import dialler
from colonnade_common.link.listener import listen
from deployment.sites import summary


def dial(sites, credentials, *, name, peer):
    async def attempt():
        await (await dialler(sites.config("lab"), credentials, name=name, peer=peer).dial()).close()

    asyncio.run(attempt())


@pytest.mark.slow
def test_a_waiting_server_and_helper_refuse_every_impostor_and_then_run_their_job(sites, tmp_path, monkeypatch):
    authority = Authority.create(days=1)
    with monkeypatch.context() as patch:
        patch.setattr(Authority, "create", lambda days: authority)
        sites.provision()
    sites.edit("server", {"clients.bank": None})
    helper, server, bank = sites.start("helper"), sites.start_server(tmp_path / "job"), sites.start("bank")
    helper.await_line("Listening")
    server.await_line("Waiting for lab")

    second = sites.start_server(tmp_path / "second")
    assert second.wait() == 2 and "the port is taken" in second.log

    # Removing the name has revoked the bank's certificate, which is still valid.
    bank.await_line("refused bank, which is not on this job's roster")
    assert sites.ledger("bank") == []

    for peer, name in ("server", "lab"), ("helper", "server"):
        certificate_name = sites.config("server").certificate_name(name)
        foreign = Authority.create(days=1).issue(certificate_name, days=1)
        for credentials, complaint in [
            (replace(foreign, authority=sites.keys("lab").authority), "TLS handshake"),
            (authority.issue(certificate_name, days=-1), "TLS handshake"),
            (sites.keys("bank"), f"claims to be {name}"),
            (None, "leave out --insecure"),
        ]:
            with pytest.raises(PeerError, match=complaint):
                dial(sites, credentials, name=name, peer=peer)
    server.await_line("claims to be lab")
    helper.await_line("claims to be server")

    assert sites.start("lab", "--once").wait() == 0
    assert server.wait() == 0
    assert list(summary(tmp_path / "job")["columns"]) == ["server", "lab"]


@pytest.mark.slow
def test_a_client_does_not_take_another_client_for_the_server(running):
    config, lab, callers = running.config("bank"), running.processes["lab"], []
    earlier = len(lab.log)

    async def admit(caller):
        callers.append(caller)

    async def pose():
        options = {"credentials": running.keys("bank"), "link_settings": config.network, "admit": admit}
        async with listen(config.server.address, name="server", **options):
            await asyncio.to_thread(lab.await_line, "its certificate is not for server.colonnade", after=earlier)

    asyncio.run(pose())
    assert not callers


def test_a_client_works_only_with_the_helper_that_it_has_pinned(running, tmp_path):
    running.edit("lab", {"helper.fingerprint": fingerprint_of(running.keys("server").certificate)})
    with pytest.raises(PeerError, match=r"^lab: refused helper .* not the one pinned"):
        running.train(tmp_path / "refused")
    assert running.settled_ledger("lab")[-1]["rows"] == 0

    running.edit("lab", {"helper.fingerprint": fingerprint_of(running.keys("helper").certificate)})
    assert running.train(tmp_path / "pinned")["status"] == "finished"
