"""The HTTP interface by itself, on loopback. A stand-in gives every row `ok`."""

import asyncio
import errno
import json
import socket
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest

from colonnade_common.certificates import Authority
from colonnade_common.errors import DataError
from colonnade_common.web import connections
from colonnade_common.web.endpoint import Endpoint
from colonnade_server.online import http
from colonnade_server.online.access import Access
from colonnade_server.online.batches import Scores
from colonnade_server.online.rows import rows_in
from colonnade_server.stability import Stability

ROWS, TOKEN = {"rows": [{"id": "a"}]}, {"Authorization": "Bearer secret"}
POST = b"POST /score HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n"


class Served:
    def __init__(self):
        self.scoring, self.asked = asyncio.Event(), asyncio.Event()
        self.scoring.set()

    async def score(self, body):
        self.asked.set()
        await self.scoring.wait()
        return Scores([row | {"status": "ok"} for row in rows_in(body, ["id"])], "job")

    async def connect(self, sent=b""):
        reader, writer = await asyncio.open_connection(*self.address)
        writer.write(sent)
        return reader, writer


@asynccontextmanager
async def serving(*keys):
    scorer = SimpleNamespace(stability=Stability(None))
    served, partners = Served(), SimpleNamespace(present=True, can_score=True, rounds=0, shifted=[], scorer=scorer)
    endpoint = Endpoint("127.0.0.1:0", *keys)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        served.address = listener.getsockname()
        task = asyncio.create_task(endpoint.serve(http.application(served, partners, Access("secret")), listener))
        (context := ssl.create_default_context()).check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        url = f"{'https' if keys else 'http'}://127.0.0.1:{served.address[1]}"
        async with asyncio.timeout(60), httpx.AsyncClient(base_url=url, verify=context, trust_env=False) as served.http:
            served.http.timeout = None
            yield served
        task.cancel()
        await asyncio.wait([task])


async def closed(connection):
    reader, writer = connection
    with suppress(ConnectionError):
        await reader.read()
    writer.close()


@pytest.fixture
def keys(tmp_path):
    issued = Authority.create(days=1).issue("server.example.org", days=1)
    (tmp_path / "chain").write_bytes(issued.chain)
    (tmp_path / "key").write_bytes(issued.key)
    return tmp_path / "chain", tmp_path / "key"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "STRANGER_SECONDS", 0.5)
    monkeypatch.setattr(connections, "CALLER_SECONDS", 0.5)


def test_a_connection_that_stalls_anywhere_is_closed_but_not_one_that_waits_for_its_scores(impatient, caplog):
    async def drip(writer):
        while not writer.is_closing():
            writer.write(b"x")
            await asyncio.sleep(0.05)

    async def story():
        async with serving() as served:
            served.scoring.clear()
            waiting = asyncio.create_task(served.http.post("/score", json=ROWS, headers=TOKEN))
            await served.asked.wait()
            stalls = [
                b"",
                b"POST /sco",
                b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\nGET /hea",
                POST + b"\r\n{",
                POST + b"Authorization: Bearer secret\r\n\r\n{",
                b"\x16\x03\x01 not HTTP\r\n\r\n",
                b"GET /healthz HTTP/1.1\r\nX-Slow: ",
            ]
            stalled = [await served.connect(sent) for sent in stalls]
            await asyncio.gather(*map(closed, stalled), drip(stalled[-1][1]))
            served.scoring.set()
            assert (await waiting).json() == {"rows": [{"id": "a", "status": "ok"}]}

    asyncio.run(story())
    assert not [record for record in caplog.records if record.name.startswith(("uvicorn", "colonnade"))]


def test_a_handshake_that_stalls_is_closed(impatient, keys, caplog):
    async def story():
        async with serving(*keys) as served:
            await asyncio.gather(*[closed(await served.connect(sent)) for sent in (b"", b"\x16\x03\x01", POST)])

    asyncio.run(story())
    assert not caplog.records


@pytest.mark.parametrize("tls", [False, True])
def test_idle_connections_give_way_to_callers_with_one_line_in_the_log(monkeypatch, caplog, keys, tls):
    monkeypatch.setattr(connections, "_descriptors", lambda: 40)
    monkeypatch.setattr(connections, "STRANGER_SECONDS", 600)

    async def story():
        async with serving(*keys * tls) as served:
            served.scoring.clear()
            early = asyncio.create_task(served.http.post("/score", json=ROWS, headers=TOKEN))
            await served.asked.wait()
            idle = [await served.connect() for _ in range(45)]
            assert (await served.http.get("/metrics", headers=TOKEN)).status_code == 200
            await asyncio.gather(*map(closed, idle[:25]))
            served.scoring.set()
            assert (await early).status_code == 200

    asyncio.run(story())
    assert [record.message.split(". ")[1] for record in caplog.records] == [
        "Closing the oldest that have shown no token."
    ]


def test_it_outlasts_a_lack_of_descriptors_with_one_line_in_the_log(monkeypatch, caplog):
    faults, accept = [OSError(errno.EMFILE, "Too many open files")] * 3, socket.socket.accept

    def failing(listener):
        if faults:
            raise faults.pop()
        return accept(listener)

    async def story():
        async with serving() as served:
            assert (await served.http.get("/healthz")).status_code == 200

    monkeypatch.setattr(socket.socket, "accept", failing)
    asyncio.run(story())
    assert caplog.messages == ["Cannot accept a connection: Too many open files."]


def test_every_refusal_is_counted_and_waiting_bodies_are_bounded(monkeypatch):
    monkeypatch.setattr(http, "MAX_BYTES", 100)
    monkeypatch.setattr(http, "MAX_HELD_BYTES", 150)
    full = json.dumps(ROWS).ljust(100)

    async def story():
        async with serving() as served:
            post = served.http.post
            assert (await post("/score", content=full)).status_code == 401
            assert (await post("/score", content=full + " ", headers=TOKEN)).status_code == 413
            served.scoring.clear()
            waiting = asyncio.create_task(post("/score", content=full, headers=TOKEN))
            await served.asked.wait()
            assert (await post("/score", content=full, headers=TOKEN)).status_code == 503
            served.scoring.set()
            assert (await waiting).status_code == 200
            assert (await post("/score", content=" " * 100, headers=TOKEN)).status_code == 422
            return (await served.http.get("/metrics", headers=TOKEN)).text

    metrics = asyncio.run(story())
    assert all(f'colonnade_refusals_total{{code="{code}"}} 1.0' in metrics for code in (401, 413, 422, 503))


def test_head_is_answered_and_the_page_of_docs_loads_nothing():
    async def story():
        async with serving() as served:
            paths = "/healthz", "/docs", "/openapi.json", "/metrics"
            assert [(await served.http.head(path)).status_code for path in paths] == [200, 200, 200, 401]
            return await served.http.get("/docs")

    page = asyncio.run(story())
    assert "POST /score" in page.text and "null for a blank" in page.text
    assert "<script" not in page.text and "//" not in page.text
    assert page.headers["Content-Security-Policy"] == "default-src 'none'"


def test_keys_that_the_model_does_not_read_may_hold_anything():
    body = b'{"rows": [{"id": 7, "x": true, "address": {"lines": []}, "ratio": NaN}], "sent": "today"}'
    assert rows_in(body, ["id", "x"]) == [{"id": 7, "x": True}]
    with pytest.raises(DataError, match=r"at rows\.0\.address\. A cell must be"):
        rows_in(body, ["id", "address"])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_no_shape_of_body_takes_much_memory():
    program = r"""
import contextlib, re
from colonnade_common.errors import DataError
from colonnade_server.online.rows import rows_in
from colonnade_server.stability import Stability

def peak():
    return int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) >> 10

def row(keys):
    return "{" + ",".join(f'"k{key}":[]' for key in range(keys)) + "}"

before = peak()
for rows in row(250_000), ",".join([row(400)] * 1000), ",".join(["1"] * 2_000_000), ",".join(["{}"] * 1_300_000):
    with contextlib.suppress(DataError):
        rows_in(('{"rows": [' + rows + "]}").encode(), [f"k{key}" for key in range(400)])
print(peak() - before)
"""
    assert int(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout) < 200
