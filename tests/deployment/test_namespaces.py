"""Four hosts, each a network namespace, on a switch that is a fifth. Nothing touches this machine's own network."""

import os
import shutil
import subprocess

import pytest

from deployment.sites import CLIENTS, Sites, assert_no_mask_was_reused, assert_same_scores, summary

pytestmark = pytest.mark.slow

HOSTS = {"server": "10.74.0.1", "helper": "10.74.0.2", "lab": "10.74.0.3", "bank": "10.74.0.4"}
JOB = {"job.model": "trees", "trees.rounds": 8, "job.checkpoint_seconds": 0}
OUTBOUND_ONLY = """
table inet firewall {
    chain input { type filter hook input priority 0; policy drop; ct state established,related accept; }
}
"""


def run(*command, text=None):
    return subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.PIPE).stdout


def add_namespace(sites, name):
    namespace = f"colonnade-{os.getpid()}-{name}"
    if subprocess.run(["ip", "netns", "add", namespace]).returncode:
        pytest.skip("this machine does not allow network namespaces")
    sites.callback(run, "ip", "netns", "delete", namespace)
    return namespace


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    if not (shutil.which("ip") and shutil.which("nft") and os.geteuid() == 0):
        pytest.skip("needs root, iproute2 and nftables")
    with Sites(tmp_path_factory.mktemp("hosts")) as sites:
        switch = add_namespace(sites, "switch")
        run("ip", "-n", switch, "link", "add", "wires", "up", "type", "bridge")
        for party, host in HOSTS.items():
            namespace = add_namespace(sites, party)
            run("ip", "-n", switch, "link", "add", f"to-{party}", "type", "veth", "peer", "eth0", "netns", namespace)
            run("ip", "-n", switch, "link", "set", f"to-{party}", "master", "wires", "up")
            run("ip", "-n", namespace, "address", "add", f"{host}/24", "dev", "eth0")
            run("ip", "-n", namespace, "link", "set", "eth0", "up")
            # gRPC would send anything but loopback to this machine's proxy.
            sites.prefixes[party] = ["ip", "netns", "exec", namespace, "env", "no_grpc_proxy=10.74.0.0/24"]
        for client in CLIENTS:
            run(*sites.prefixes[client], "nft", "-f", "-", text=OUTBOUND_ONLY)
        addresses = {"server.address": f"{HOSTS['server']}:7400", "helper.address": f"{HOSTS['helper']}:7401"}
        sites.provision({**addresses, "network.keepalive_seconds": 0.5, "network.silence_seconds": 2})
        sites.start_services().start_server(sites.folder / "undisturbed", JOB).wait()
        yield sites


def test_a_job_runs_across_four_hosts_though_the_clients_accept_no_connection(hosts):
    assert hosts.processes["server"].wait() == 0, hosts.processes["server"].log
    result = summary(hosts.folder / "undisturbed")
    assert result["test"]["auc"] > 0.7 and result["wire"]["socket_bytes"] > result["wire"]["payload_bytes"]
    listening = {party: run(*hosts.prefixes[party], "ss", "--no-header", "--listening", "--tcp") for party in HOSTS}
    assert ":7401" in listening["helper"] and [listening[client] for client in CLIENTS] == ["", ""]


@pytest.mark.parametrize("party", ["lab", "helper"])
def test_a_link_that_silently_drops_packets_changes_no_prediction_and_reuses_no_mask(hosts, tmp_path, party):
    out, heard = tmp_path / "disturbed", tmp_path / "heard"
    for client in CLIENTS:
        hosts.edit(client, {"network.transcripts": str(heard)})
    # Half way through this party's traffic, its packets begin to vanish. Neither end gets a reset.
    links = summary(hosts.folder / "undisturbed")["wire"]["links"]
    side = "from" if party == "helper" else "to"
    half = sum(link["socket_bytes"] for link in links if link[side] == party) // 2
    hook = "output" if party == "helper" else "input"
    nft = [*hosts.prefixes[party], "nft", "-f", "-"]
    run(
        *nft,
        text=f"""
        table inet hole {{
            quota half {{ over {half} bytes }}
            chain counted {{ type filter hook {hook} priority -1; quota name half drop; }}
        }}
        """,
    )
    server = hosts.start_server(out, {**JOB, "network.transcripts": str(heard)})
    try:
        server.await_line(f"the link to {party} dropped")
    finally:
        run(*nft, text="delete table inet hole")
    assert server.wait() == 0, server.log

    assert_same_scores(out, hosts.folder / "undisturbed")
    assert_no_mask_was_reused(heard, masked=True)
    assert summary(out)["attempts"] > 1
