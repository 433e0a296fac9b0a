"""Trying a job again when a link drops."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from colonnade_common.errors import AbsentError, LinkLostError, PeerError
from colonnade_common.link.watching import while_linked
from colonnade_common.wire.job_pb2 import Done
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.service import Service
from colonnade_server.studies.study import Study
from colonnade_server.studies.waiting import approved_links

log = logging.getLogger(__name__)

T = TypeVar("T")

WAIT_SECONDS = 600.0
MAX_FRUITLESS_ATTEMPTS = 20


async def retry(
    job: Callable[[Attempt], Awaitable[T]],
    *,
    service: Service,
    groups: Sequence[Sequence[str]],
    optional: Sequence[str],
    tally: Tally,
    study: Study,
    wait: float,
    progress: Callable[[], object] = lambda: None,
) -> T:
    """Gather the parties once they approve and run `job`, again after each interruption, then say that it is done.

    `progress` returns something that changes whenever the job has moved on.
    """
    work = partial(_retry, job, service, groups, optional, tally, study, wait, progress)
    await service.listen()
    return await (
        service.visit.attend(work, job=study.job, kind=study.kind, study=study.name) if service.visit else work()
    )


async def _retry(
    job: Callable[[Attempt], Awaitable[T]],
    service: Service,
    groups: Sequence[Sequence[str]],
    optional: Sequence[str],
    tally: Tally,
    study: Study,
    wait: float,
    progress: Callable[[], object],
) -> T:
    rejoin, roster = service.config.network.rejoin_seconds, [name for group in groups for name in group]
    seconds, remedy = wait, "Check that it runs and can reach this address, or raise --wait."
    fruitless, reached = 0, progress()
    while True:
        attempt = Attempt(service.config, {}, groups, optional, tally, study)
        try:
            links = await approved_links(service, study, roster, seconds=seconds, remedy=remedy)
            attempt = Attempt(service.config, links, groups, optional, tally, study)
            await while_linked(attempt.call_helper(service.credentials, seconds=seconds), attempt.links.values())
            result = await while_linked(job(attempt), attempt.links.values())
        except LinkLostError as interruption:
            study.end(interruption, tally.disclosures)
            fruitless, reached = fruitless + 1 if progress() == reached else 0, progress()
            if not rejoin or fruitless >= MAX_FRUITLESS_ATTEMPTS:
                repeated = f" That was {fruitless} interruptions with no progress; check the network."
                await attempt.close(failure := AbsentError(f"{interruption}{repeated * (fruitless > 1)}"))
                raise failure from None
            log.warning("%s Waiting up to %g s to go on from the last checkpoint.", interruption, rejoin)
            await attempt.close(interruption)
            tally.enter("join")
            seconds, remedy = rejoin, "Once it is back, run the same command again, with --resume if it trains."
        except BaseException as error:
            await attempt.close(error)
            study.end(error, tally.disclosures)
            raise
        else:
            study.end(None, tally.disclosures)
            await take_leave(attempt)
            return result


async def take_leave(attempt: Attempt) -> None:
    for name, link in attempt.links.items():
        try:
            await link.send(Done())
        except PeerError:
            log.warning("%s left before it heard that the job is done. The result is whole.", name)
    await attempt.close()
