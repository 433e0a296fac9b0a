"""Trying a job again when a link drops."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from colonnade_common.certificates import Credentials
from colonnade_common.config.federation import Federation
from colonnade_common.errors import LinkLostError, PeerError
from colonnade_common.link.watching import while_linked
from colonnade_common.wire.job_pb2 import Done
from colonnade_server.jobs.attempt import Meeting, Tally
from colonnade_server.service import open_service

log = logging.getLogger(__name__)

T = TypeVar("T")

WAIT_SECONDS = 600.0
MAX_FRUITLESS_ATTEMPTS = 20


async def retry(
    attempt: Callable[[Meeting], Awaitable[T]],
    *,
    config: Federation,
    credentials: Credentials | None,
    groups: Sequence[Sequence[str]],
    wait: float,
    progress: Callable[[], object] = lambda: None,
) -> T:
    """Gather the parties and run `attempt`, again after each interruption, then tell the clients that it is done.

    `progress` returns something that changes whenever the job has moved on.
    """
    tally, rejoin = Tally(), config.network.rejoin_seconds
    seconds, remedy = wait, "Check that it runs and can reach this address, or raise --wait."
    fruitless, reached = 0, progress()
    async with open_service(config, credentials, [name for group in groups for name in group]) as service:
        while True:
            meeting = Meeting(config, await service.assemble(seconds, remedy), groups, tally)
            try:
                await while_linked(meeting.call_helper(credentials, seconds=seconds), meeting.links.values())
                result = await while_linked(attempt(meeting), meeting.links.values())
            except LinkLostError as interruption:
                fruitless, reached = fruitless + 1 if progress() == reached else 0, progress()
                if not rejoin or fruitless >= MAX_FRUITLESS_ATTEMPTS:
                    repeated = f" That was {fruitless} interruptions with no progress; check the network." * (
                        fruitless > 1
                    )
                    await meeting.close(failure := PeerError(f"{interruption}{repeated}"))
                    raise failure from None
                log.warning("%s Waiting up to %g s to go on from the last checkpoint.", interruption, rejoin)
                await meeting.close(interruption)
                tally.enter("join")
                seconds, remedy = rejoin, "Once it is back, run the same command again, with --resume if it trains."
            except BaseException as error:
                await meeting.close(error)
                raise
            else:
                await _take_leave(meeting)
                return result


async def _take_leave(meeting: Meeting) -> None:
    for name, link in meeting.links.items():
        try:
            await link.send(Done())
        except PeerError:
            log.warning("%s left before it heard that the job is done. The result is whole.", name)
    await meeting.close()
