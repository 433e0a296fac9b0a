import asyncio
import socket
from contextlib import AsyncExitStack

import pytest

from colonnade_common.certificates import Authority
from colonnade_common.config.links import LinkSettings, default_certificate_name
from colonnade_common.link.dialler import Dialler
from colonnade_common.link.link import PROTOCOL_VERSION
from colonnade_common.link.listener import listen
from colonnade_common.link.transport import METHOD, SERVICE, make_channel
from colonnade_common.wire.link_pb2 import Frame, Hello


class Wire:
    """A helper that listens on loopback over mutual TLS, and ways to dial it."""

    def __init__(self):
        self.authority = Authority.create(days=1)
        self.link_settings = LinkSettings()
        self.stack = AsyncExitStack()
        self.admitted = asyncio.Queue()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"

    def keys(self, party, days=1):
        return self.authority.issue(default_certificate_name(party), days=days)

    async def listen(self, **changes):
        async def admit(caller):
            self.admitted.put_nowait(await caller.welcome(default_certificate_name(caller.hello.name)))

        options = {"credentials": self.keys("helper"), "link_settings": self.link_settings, "admit": admit} | changes
        await self.stack.enter_async_context(listen(self.address, name="helper", **options))

    def dialler(self, **changes):
        options = {
            "name": "lab",
            "address": self.address,
            "certificate_name": "helper.colonnade",
            "credentials": self.keys("lab"),
            "link_settings": self.link_settings,
        }
        return Dialler(peer="helper", **options | changes)

    async def pair(self, **changes):
        """Return the lab's end of a link, and the helper's."""
        ends = await self.dialler(**changes).dial(), await self.admitted.get()
        for end in ends:
            self.stack.push_async_callback(end.close)
        return ends

    async def channel(self):
        channel = make_channel(
            self.address,
            certificate_name="helper.colonnade",
            credentials=self.keys("lab"),
            link_settings=self.link_settings,
        )
        return await self.stack.enter_async_context(channel)

    async def raw(self, **hello):
        """Return a gRPC call on which the lab has said hello, and can now write any bytes."""
        call = (await self.channel()).stream_stream(f"/{SERVICE}/{METHOD}", None, Frame.FromString)()
        body = Hello(**{"protocol_version": PROTOCOL_VERSION, "name": "lab"} | hello).SerializeToString()
        await call.write(Frame(kind="Hello", body=body).SerializeToString())
        return call


@pytest.fixture
def wire():
    return Wire()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run `async def` tests, and close what their `wire` opened."""
    if not asyncio.iscoroutinefunction(pyfuncitem.obj):
        return None
    code = pyfuncitem.obj.__code__
    arguments = {name: pyfuncitem.funcargs[name] for name in code.co_varnames[: code.co_argcount]}

    async def main():
        async with asyncio.timeout(60), arguments["wire"].stack:
            await pyfuncitem.obj(**arguments)

    asyncio.run(main())
    return True
