"""Each party's matrices on Dask workers of its own."""

import asyncio
import sys
from pathlib import Path

import pytest
from distributed import Client

from colonnade import ConfigError
from colonnade_common.certificates import Authority
from colonnade_common.federation.loading import validate
from colonnade_common.shares.cluster import connect
from deployment.sites import assert_same_scores, summary, wait_until

TABLES = {"server": "server", "lab": "clients.lab", "helper": "helper"}
TREES = {"job.model": "trees", "job.checkpoint_seconds": 0, "trees.rounds": 6, "linear.tolerance": 0.5}


def start_cluster(sites, party, scheme="tcp", *, lacking=None):
    """Return the scheduler's address and two workers. The role that is `lacking` cannot import Colonnade."""

    def dask(role):
        hiding = "import sys; sys.modules['colonnade_common'] = None; " * (role == lacking)
        return sys.executable, "-c", f"{hiding}from dask.__main__ import main; main()", role

    address = sites.reserve_address()
    port, address = address.rpartition(":")[2], f"{scheme}://{address}"
    common = ["--host", "127.0.0.1", "--protocol", scheme, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    sites.spawn([*dask("scheduler"), "--port", port, *common], "scheduler").await_line("Scheduler at")
    options = [*common, "--no-nanny", "--nthreads", 1, "--local-directory", sites.folder / "dask"]
    workers = [sites.spawn([*dask("worker"), address, *options], "worker") for _ in range(2)]
    for worker in workers:
        worker.await_line("Registered to")
    sites.edit(party, {f"{TABLES[party]}.cluster": address})
    return address, workers


def blocks_by_worker(client):
    return [sum(key.startswith("Spillable") for key in keys) for keys in client.has_what().values()]


@pytest.mark.slow
def test_workers_share_the_blocks_and_change_no_score_even_when_one_is_killed(sites, tmp_path):
    sites.provision().start_services()
    for model in "linear", "splitnn", "trees":
        sites.train(tmp_path / model, TREES | {"job.model": model})
    clusters = {party: start_cluster(sites, party) for party in TABLES}
    sites.processes["helper"].kill()
    sites.start("helper")
    for model in "linear", "splitnn":
        sites.train(tmp_path / f"{model}-spread", TREES | {"job.model": model})
        assert_same_scores(tmp_path / f"{model}-spread", tmp_path / model)

    for party, (address, workers) in clusters.items():
        server = sites.start_server(tmp_path / party, TREES)
        with Client(address, set_as_default=False) as client:
            wait_until(lambda client=client: min(blocks_by_worker(client)) >= 12, lambda server=server: server.log)
        workers[0].kill()
        assert server.wait() == 0, server.log
        assert summary(tmp_path / party)["attempts"] > 1 and "lost a worker" in server.log
        assert_same_scores(tmp_path / party, tmp_path / "trees")


@pytest.mark.slow
def test_a_cluster_under_tls(sites, tmp_path, monkeypatch):
    sites.provision().start("helper")
    keys = Authority.create(days=1).issue("dask.example.org", days=1)
    for name, content in {"authority": keys.authority, "both": keys.key + keys.chain}.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", str(tmp_path / "authority"))
    for role in "CLIENT", "SCHEDULER", "WORKER":
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT", str(tmp_path / "both"))
    start_cluster(sites, "lab", "tls")
    for client in "lab", "bank":
        sites.start(client)
    assert sites.train(tmp_path / "run", {"job.model": "linear"})["test"]["auc"] > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("lacking", ["scheduler", "worker"])
def test_a_member_without_colonnade_is_named_before_it_gets_a_block(sites, lacking):
    async def use(address):
        async with connect(address):
            pass

    address, _ = start_cluster(sites.provision(), "lab", lacking=lacking)
    with pytest.raises(ConfigError, match=f"Dask {lacking} .*cannot load .* Install this release"):
        asyncio.run(use(address))


@pytest.mark.parametrize("address", ["tcp://scheduler.example.org:8786", "tcp://10.0.0.5:8786", "scheduler:8786"])
def test_an_unencrypted_cluster_beyond_loopback_is_refused(address):
    with pytest.raises(ConfigError, match="tls://"):
        validate({"helper": {"cluster": address}}, folder=Path(), source="the test's config")
