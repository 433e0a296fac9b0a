import os
import shutil
import socket
import ssl
from pathlib import Path

import pytest

from colonnade_common.config.links import host_and_port
from deployment.sites import CLIENTS, PATIENCE_SECONDS, summary, wait_until

EXAMPLE = Path(__file__).parents[2] / "deploy" / "nginx.conf"
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
STREAM_MODULE = Path("/usr/lib/nginx/modules/ngx_stream_module.so")
IDLE_SECONDS = 2

pytestmark = pytest.mark.skipif(not (NGINX and STREAM_MODULE.exists()), reason="needs nginx with its stream module")


def start_nginx(sites, replacements):
    example = EXAMPLE.read_text()
    for old, new in replacements.items():
        assert example.count(old) == 1
        example = example.replace(old, new)
    config = sites.folder / "nginx.conf"
    preamble = "daemon off; master_process off; pid nginx.pid; error_log stderr info; events {}"
    config.write_text(f"load_module {STREAM_MODULE}; {preamble}\n{example}")
    return sites.spawn([NGINX, "-p", sites.folder, "-c", config, "-e", "stderr"], "nginx")


def idle_until_cut(sites, address):
    """Connect through nginx, send no ping, and return when nginx hangs up."""
    tls = sites.config("lab").tls
    context = ssl.create_default_context(cafile=tls.authority)
    context.load_cert_chain(tls.certificate, tls.key)
    context.set_alpn_protocols(["h2"])
    with (
        socket.create_connection(host_and_port(address), PATIENCE_SECONDS) as plain,
        context.wrap_socket(plain, server_hostname="helper.colonnade") as secured,
    ):
        while secured.recv(4096):
            pass


@pytest.mark.slow
def test_a_job_passes_through_nginx_and_outlasts_its_idle_limit(sites, tmp_path):
    public, server_address, helper_address = (sites.reserve_address() for _ in range(3))
    addresses = {"server.listen": server_address, "helper.listen": helper_address}
    addresses |= {"server.address": public, "helper.address": public}
    sites.provision({**addresses, "network.keepalive_seconds": 0.2, "network.rejoin_seconds": 0})
    nginx = start_nginx(
        sites,
        {
            "listen 443": f"listen {public}",
            "127.0.0.1:7400": server_address,
            "127.0.0.1:7401": helper_address,
            "proxy_timeout 60s": f"proxy_timeout {IDLE_SECONDS}s",
        },
    )
    sites.start("helper").await_line("Listening")
    server = sites.start_server(tmp_path / "job")
    sites.start("bank", "--once").await_line("Connected")

    # The bank reads its settings anew when the job is proposed. A pipe in their place holds it, and so the whole job.
    file, held = sites.file("bank"), tmp_path / "held.toml"
    file.rename(held)
    os.mkfifo(file)
    sites.start("lab", "--once")
    with file.open("w") as pipe:
        for _ in range(2):
            idle_until_cut(sites, public)
        pipe.write(held.read_text())
        held.replace(file)

    assert [sites.processes[party].wait() for party in ("server", *CLIENTS)] == [0, 0, 0], server.log
    result = summary(tmp_path / "job")
    assert result["attempts"] == 1 and result["seconds"]["join"] > 2 * IDLE_SECONDS
    assert nginx.log.count("connection timed out") == 2


def test_a_server_between_jobs_behind_nginx_is_no_fault(sites, command):
    public, behind = sites.reserve_address(), sites.reserve_address()
    sites.provision({"server.address": public, "helper.enabled": False})
    addresses = {"listen 443": f"listen {public}", "127.0.0.1:7400": behind, "127.0.0.1:7401": behind}
    start_nginx(sites, addresses)
    wait_until(lambda: "nothing listens" not in command("check", sites.file("lab"))[1])
    status, said = command("check", sites.file("lab"))
    assert status == 0 and "as a proxy does with nothing behind it. That is usual between jobs" in said, said
