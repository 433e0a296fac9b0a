"""Links through an HTTP proxy on loopback. Only that proxy knows where `helper.test` is."""

import asyncio
import os
from contextlib import suppress

import pytest

from colonnade_common.errors import ConfigError, LinkLostError
from colonnade_common.link import proxies
from colonnade_common.link.diagnosis import NotListeningError
from colonnade_common.link.proxies import proxy_for

FAR = "helper.test:7401"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


async def start_proxy(wire, status=200):
    """Return its address, and the requests that it gets."""
    requests = []

    async def carry(reader, writer):
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)
        writer.close()

    async def answer(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(f"HTTP/1.1 {status} Status\r\n\r\n".encode())
        if status == 200:
            far_reader, far_writer = await asyncio.open_connection(*wire.address.split(":"))
            await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))
        writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    wire.stack.callback(server.close)
    return f"127.0.0.1:{server.sockets[0].getsockname()[1]}", requests


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy"])
async def test_a_link_follows_the_https_proxy_and_counts_its_bytes(wire, monkeypatch, variable):
    address, requests = await start_proxy(wire)
    monkeypatch.setenv(variable, f"http://user:secret@{address}/")
    assert proxy_for(FAR)
    await wire.listen()
    lab, _ = await wire.pair(address=FAR)
    assert requests[-1].startswith(f"CONNECT {FAR} ") and "Basic dXNlcjpzZWNyZXQ=" in requests[-1]
    assert all(flow.socket_bytes for flow in lab.flows())


async def test_a_link_ignores_the_proxy_for_plain_http(wire, monkeypatch):
    address, requests = await start_proxy(wire, 403)
    monkeypatch.setenv("http_proxy", f"http://{address}")
    monkeypatch.setattr(proxies, "is_loopback", lambda _: False)
    await wire.listen()
    await wire.pair()
    assert not requests


@pytest.mark.parametrize(("status", "words"), [(403, "refuses"), (407, "wants a login"), (503, "cannot connect")])
async def test_a_proxys_refusal_is_reported_as_its_own_without_the_password(wire, monkeypatch, status, words):
    address, _ = await start_proxy(wire, status)
    monkeypatch.setenv("HTTPS_PROXY", f"user:secret@{address}")
    assert proxy_for(FAR)
    with pytest.raises(LinkLostError, match=rf"the proxy {address} .* {words}.*HTTP {status}") as caught:
        await wire.dialler(address=FAR).dial()
    assert "secret" not in str(caught.value) and "certificate" not in str(caught.value)
    assert isinstance(caught.value, NotListeningError) == (status == 503)


async def test_a_proxy_that_is_down_is_not_taken_for_an_absent_peer(wire, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://{wire.address}")
    assert proxy_for(FAR)
    with pytest.raises(LinkLostError, match=f"nothing listens at the proxy {wire.address}") as caught:
        await wire.dialler(address=FAR).dial()
    assert not isinstance(caught.value, NotListeningError)


@pytest.mark.parametrize(
    ("address", "exempt", "direct"),
    [
        ("a.lab.test:1", "", False),
        ("127.0.0.1:1", "", True),
        ("a.lab.test:1", "*", True),
        ("A.lab.test:1", "other.test, .LAB.test", True),
        ("a.lab.test:1", "a.lab.test:1", True),
        ("a.collab.test:1", "lab.test", False),
        ("192.0.2.7:1", "192.0.2.0/24", True),
        ("192.0.2.7:1", "192.0.2.8,lab.test", False),
        ("[2001:db8::1]:1", "2001:db8::/32", True),
    ],
)
def test_no_proxy_exempts_hosts_domains_and_networks(monkeypatch, address, exempt, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(address) == (None if direct else "http://proxy.test:80")


@pytest.mark.parametrize("url", ["socks5://proxy.test:1080", "https://proxy.test", "http://proxy.test:port", "http://"])
def test_a_proxy_that_grpc_would_silently_pass_by_is_refused(monkeypatch, url):
    monkeypatch.setenv("HTTPS_PROXY", url)
    with pytest.raises(ConfigError, match="HTTPS_PROXY"):
        proxy_for(FAR)
