"""Where jobs meet `colonnade serve`. A TLS connection cannot change process, so `serve` passes their messages on."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from colonnade_common.errors import AbsentError, ColonnadeError, ConfigError
from colonnade_common.link.link import Link, gather
from colonnade_common.link.watching import while_linked
from colonnade_common.storage.files import FILE_MODE, make_folder
from colonnade_server.service import Service
from colonnade_server.standing.line import Line, Take, Taken, Ticket, desk_path, short_name
from colonnade_server.standing.queue import Queue

log = logging.getLogger(__name__)


class Desk:
    def __init__(self, service: Service, queue: Queue) -> None:
        self._service, self._queue = service, queue

    @contextmanager
    def bind(self) -> Iterator[socket.socket]:
        """Call this once the server's port is taken. A socket of that name is then one that a killed process left."""
        path = desk_path(self._service.config)
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                make_folder(path.parent)
                path.unlink(missing_ok=True)
                with short_name(path) as address:
                    listener.bind(address)
                path.chmod(FILE_MODE)
            except OSError as error:
                raise ConfigError(
                    f"cannot make the socket {path}: {error.strerror}. Set another ledger_folder under [server]."
                ) from None
            listener.listen()
            listener.setblocking(False)
            try:
                yield listener
            finally:
                path.unlink(missing_ok=True)

    async def run(self, listener: socket.socket) -> None:
        """Run until cancelled."""
        async with asyncio.TaskGroup() as visits:
            while True:
                try:
                    accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError:  # out of descriptors, for now
                    await asyncio.sleep(0.1)
                else:
                    visits.create_task(self._receive(Line(accepted)))

    async def _receive(self, line: Line) -> None:
        try:
            match await line.receive():
                case Ticket() as ticket:
                    await self._queue.follow(ticket, line)
                case Take() as take:
                    await self._connect(take, line)
        except (OSError, ValueError) as error:
            log.warning("Turned away a job: %s", error)
        finally:
            await line.close()

    async def _connect(self, take: Take, line: Line) -> None:
        if strangers := [name for name in take.roster if name not in self._service.config.clients]:
            absence = f"`colonnade serve` has the port, and {strangers[0]} is not on the roster in its file."
            return await line.send(Taken(absence=absence))
        taking = asyncio.create_task(self._service.take(take.roster, seconds=take.seconds, remedy=take.remedy))
        leaving = asyncio.create_task(line.read())
        try:
            await asyncio.wait([taking, leaving], return_when=asyncio.FIRST_COMPLETED)
            clients = taking.result() if taking.done() else {}
        except AbsentError as absence:
            return await line.send(Taken(absence=str(absence)))
        finally:
            taking.cancel()
            leaving.cancel()
        jobs: list[Link] = []
        try:
            pairs = [socket.socketpair() for _ in clients]
            unrecorded = self._service.config.network.model_copy(update={"transcripts": None})
            for client, (near, _) in zip(clients.values(), pairs, strict=True):
                jobs.append(Line(near).link("a job", unrecorded))
                client.splice(jobs[-1])
            # The job counts the bytes of each client's own connection.
            counters = {name: link.meter.counter for name, link in clients.items() if link.meter.counter}
            await line.send(Taken(counted=list(counters)))
            line.send_sockets([*(far.fileno() for _, far in pairs), *(own.fileno() for own in counters.values())])
            for _, far in pairs:
                far.close()
            await gather(map(_until_either_ends, clients.values(), jobs))
        finally:
            await gather(link.close() for link in (*clients.values(), *jobs))


async def _until_either_ends(client: Link, job: Link) -> None:
    with suppress(ColonnadeError):
        await while_linked(job.ended(), [client])
    await gather(link.close() for link in (client, job))
