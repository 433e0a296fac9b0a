import asyncio
import os
import socket
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import pytest

from colonnade_client.products import Products as ClientProducts
from colonnade_common.config.network import NetworkSettings
from colonnade_common.link.dialler import Dialler
from colonnade_common.link.listener import listen
from colonnade_common.link.transcript import replay
from colonnade_common.wire.session_pb2 import CloseSession
from colonnade_helper.products import deal
from colonnade_server.products import Products as ServerProducts


async def connect(stack, network, *, listener, dialler):
    """Return both ends of a gRPC link on loopback: the listener's, then the dialler's."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    accepted = asyncio.get_running_loop().create_future()

    async def admit(caller):
        accepted.set_result(await caller.welcome(""))

    await stack.enter_async_context(listen(address, name=listener, credentials=None, network=network, admit=admit))
    dialled = await Dialler(
        name=dialler, peer=listener, address=address, certificate_name="", credentials=None, network=network
    ).dial()
    stack.push_async_callback(dialled.close)
    stack.push_async_callback((await accepted).close)
    return await accepted, dialled


@pytest.fixture
def parties(tmp_path):
    """Run `scenario(parties)` with a server, a helper and the clients a and b, and return its result."""

    @asynccontextmanager
    async def session():
        network = NetworkSettings(transcripts=tmp_path / "transcripts", reply_seconds=20)
        seeds = {name: os.urandom(32) for name in ("server", "a", "b")}
        async with AsyncExitStack() as stack:
            at_helper, helper = await connect(stack, network, listener="helper", dialler="server")
            ends = {name: await connect(stack, network, listener="server", dialler=name) for name in "ab"}
            dealing = asyncio.create_task(deal(at_helper, seeds))
            stack.callback(dealing.cancel)
            server = ServerProducts(helper, seeds["server"], tmp_path)
            stack.callback(server.close)
            yield SimpleNamespace(
                server=server,
                helper=helper,
                dealing=dealing,
                links={name: pair[0] for name, pair in ends.items()},
                client_links={name: pair[1] for name, pair in ends.items()},
                clients={name: ClientProducts(pair[1], seeds[name]) for name, pair in ends.items()},
            )
            if not dealing.done():
                await helper.send(CloseSession())
                await dealing

    def run(scenario):
        async def main():
            async with session() as everyone:
                return await scenario(everyone)

        return asyncio.run(main())

    run.received = lambda receiver, sender: list(replay(tmp_path / "transcripts", receiver=receiver, sender=sender))
    return run
