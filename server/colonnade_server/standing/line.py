"""How `colonnade serve` and the process of a job talk: on Unix sockets, which only the server's user can open."""

import asyncio
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from colonnade_common.config.links import MAX_CLIENTS, SERVER, LinkSettings, host_and_port
from colonnade_common.federation.schema import Federation
from colonnade_common.link.link import Link
from colonnade_common.link.sockets import KernelCounter
from colonnade_common.link.traffic import Meter
from colonnade_server.standing.store import Ending, Progress

_LENGTH = struct.Struct("<I")
_LONGEST_PATH = 100  # bytes, in a socket's address


class Ticket(BaseModel):
    """A job asks for its turn, on a line that it keeps until it ends."""

    says: Literal["ticket"] = "ticket"
    job: str
    kind: str
    study: str
    purpose: str
    is_worker: bool  # `serve` started this process
    has_begun: bool  # under a `serve` that has stopped since


class Turn(BaseModel):
    says: Literal["turn"] = "turn"


class Moved(BaseModel):
    says: Literal["moved"] = "moved"
    progress: Progress


class Unapproved(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """The job gives up its turn. `serve` goes on proposing these offers, by client."""

    says: Literal["unapproved"] = "unapproved"
    offers: dict[str, bytes]


class Ended(BaseModel):
    """From a job, or to one that is cancelled."""

    says: Literal["ended"] = "ended"
    ending: Ending


class Take(BaseModel):
    """A job asks for a link to each client, on a line of its own."""

    says: Literal["take"] = "take"
    roster: list[str]
    seconds: float
    remedy: str


class Taken(BaseModel):
    """A socket for each link follows, and then that client's own for each that is `counted`."""

    says: Literal["taken"] = "taken"
    counted: list[str] = []
    absence: str = ""


Message = Ticket | Turn | Moved | Unapproved | Ended | Take | Taken
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="says")])


class Line:
    """Frames with their length in front. asyncio's streams would drop what has arrived once a write fails."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        self._socket, self._loop = connected, asyncio.get_running_loop()
        self._reading, self._writing = asyncio.Lock(), asyncio.Lock()

    @classmethod
    async def dial(cls, path: Path) -> "Line":
        line = cls(socket.socket(socket.AF_UNIX))
        try:
            with short_name(path) as address:
                await line._loop.sock_connect(line._socket, address)
        except BaseException:
            line._socket.close()
            raise
        return line

    async def read(self) -> bytes | None:
        async with self._reading:
            with suppress(OSError, EOFError):
                return await self._exactly(*_LENGTH.unpack(await self._exactly(_LENGTH.size)))
        return None

    async def write(self, frame: bytes, /) -> None:
        async with self._writing:
            try:
                await self._loop.sock_sendall(self._socket, _LENGTH.pack(len(frame)) + frame)
            except OSError as error:
                raise ConnectionError from error

    async def send(self, message: Message) -> None:
        """If the other side has gone, `receive` shows that."""
        with suppress(ConnectionError):
            await self.write(message.model_dump_json().encode())

    async def receive(self) -> Message | None:
        return None if (frame := await self.read()) is None else _MESSAGE.validate_json(frame)

    def send_sockets(self, descriptors: Sequence[int]) -> None:
        with suppress(OSError):
            socket.send_fds(self._socket, [b"\0"], descriptors)

    async def receive_sockets(self) -> list[socket.socket]:
        while True:
            with suppress(BlockingIOError):
                return [socket.socket(fileno=fd) for fd in socket.recv_fds(self._socket, 1, 2 * MAX_CLIENTS)[1]]
            await asyncio.sleep(0.001)  # they follow their message at once

    def link(self, peer: str, settings: LinkSettings, counter: KernelCounter | None = None) -> Link:
        meter = Meter(counter, from_now=True)
        return Link(self, local=SERVER, peer=peer, meter=meter, link_settings=settings, hang_up=self.close)

    async def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        async with self._reading, self._writing:
            self._socket.close()

    async def _exactly(self, size: int) -> bytes:
        pieces = []
        while size:
            if not (piece := await self._loop.sock_recv(self._socket, size)):
                raise EOFError
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)


def desk_path(config: Federation) -> Path:
    """It is beside the ledger, which `serve` and its jobs share in any case."""
    return (
        config.server.ledger_folder
        / f".serve-{host_and_port(config.server.listen or config.server.address or ':0')[1]}"
    )


@contextmanager
def short_name(path: Path) -> Iterator[str]:
    if len(os.fsencode(path)) <= _LONGEST_PATH:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
