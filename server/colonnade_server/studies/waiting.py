"""Waiting for approval. It holds no slot at a client, and no session at the helper."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from time import monotonic

from colonnade_common.errors import LinkLostError, PolicyError
from colonnade_common.link.link import Link, gather
from colonnade_server.service import Service
from colonnade_server.studies.study import Study

log = logging.getLogger(__name__)

ASK_SECONDS = 1.0


class UnapprovedError(PolicyError):
    """A site has not decided yet."""

    sites: Sequence[str] = ()


async def approved_links(
    service: Service, study: Study, roster: Sequence[str], *, seconds: float, remedy: str
) -> dict[str, Link]:
    """Return a link to each client once all have approved, within `seconds`."""
    deadline, said = monotonic() + seconds, ""
    while True:
        try:
            links = await ask_once(service, study, roster, seconds=seconds, remedy=remedy)
        except UnapprovedError as unapproved:
            if (left := deadline - monotonic()) <= 0:
                raise UnapprovedError(f"{unapproved} Then run this job again.") from None
            if str(unapproved) != said:
                log.warning("%s Waiting up to %.0f s.", said := str(unapproved), left)
            if not service.visit:
                await asyncio.sleep(min(ASK_SECONDS, left))
            elif not await service.visit.step_aside({name: study.offer(name) for name in unapproved.sites}, left):
                raise UnapprovedError(f"{unapproved} Then run this job again.") from None
        except LinkLostError:
            # A client may restart while its site decides.
            if not said or monotonic() >= deadline:
                raise
        else:
            if not said:
                return links
            # On new links, the job's bytes and rounds leave the waiting out.
            await gather(link.close() for link in links.values())
            said = ""


async def ask_once(
    service: Service, study: Study, roster: Sequence[str], *, seconds: float, remedy: str
) -> dict[str, Link]:
    links = await service.take(roster, seconds=seconds, remedy=remedy)
    try:
        pending = await study.ask(links)
    except BaseException as error:
        await gather(link.close(error) for link in links.values())
        raise
    if pending:
        await service.give_back(links)
        (unapproved := UnapprovedError(_who(pending))).sites = list(pending)
        raise unapproved
    return links


def _who(pending: Mapping[str, str]) -> str:
    name, has = next(iter(pending.values())), "have" if len(pending) > 1 else "has"
    return (
        f'{" and ".join(pending)} {has} to approve this job of the study "{name}", '
        f"with `colonnade approve DIR {name}` on the client's --out folder."
    )
