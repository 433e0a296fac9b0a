"""The client as a long-running process. It only dials out, and outlives a job that fails."""

import asyncio
import gc
import logging
import math
import re
import threading
from collections.abc import Awaitable
from typing import TypeVar
from weakref import WeakValueDictionary

from pydantic import ValidationError

from colonnade_client import metrics
from colonnade_client.attempt import Attempt
from colonnade_client.jobs import serve as online
from colonnade_client.jobs.evaluate import evaluate
from colonnade_client.jobs.score import predict
from colonnade_client.jobs.statistic import compute
from colonnade_client.jobs.train import train
from colonnade_client.site import proposals
from colonnade_client.site.entry import JobEntry
from colonnade_client.site.lock import delete_ended
from colonnade_client.site.site import Site
from colonnade_client.site.study import Study
from colonnade_client.site.watch import while_allowed
from colonnade_common.config.links import SERVER, is_person_name
from colonnade_common.errors import ColonnadeError, ConfigError, LinkLostError, PolicyError, explained
from colonnade_common.federation.peers import dialler
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.register import Register
from colonnade_common.jobs.request import Request
from colonnade_common.link.dialler import Dialler, keep_dialling
from colonnade_common.link.link import Link
from colonnade_common.web.metrics import expose
from colonnade_common.wire.job_pb2 import Offer, Propose, Verdict

log = logging.getLogger(__name__)

T = TypeVar("T")
MAX_JOBS = 4  # at once: an online session, the one that replaces it, training and a batch
_TIDY_SECONDS = 3600.0  # between looks for locked copies whose study has ended
_DIGEST_DIGITS = 64
_JOB_ID = re.compile("[0-9a-f]{32}")  # it names a folder


async def serve(site: Site) -> None:
    """Serve jobs until cancelled. It dials again as soon as one is offered, so that others can run beside it."""
    config, complaint = site.read_config(), ""
    # Faults that stop it from dialling at all end it now, while someone is watching.
    dialler(config, site.read_credentials(config), name=site.name, peer=SERVER)
    room, turns = asyncio.Semaphore(MAX_JOBS), WeakValueDictionary[str, asyncio.Lock]()

    async def outliving(step: Awaitable[T]) -> T | None:
        nonlocal complaint
        try:
            return await step
        except LinkLostError as interruption:
            log.warning("%s Dialling again.", interruption)
        except (ColonnadeError, OSError) as error:
            # A client that is not on the roster hears so at every dial.
            if (cause := str(explained(error))) != complaint:
                log.warning("%s", complaint := cause)
            await asyncio.sleep(config.network.redial_seconds)
        except Exception:
            log.exception("The job failed unexpectedly.")
        return None

    async def work(asked_by: str, link: Link, offer: Offer, verdict: Verdict) -> None:
        nonlocal complaint
        # An interrupted attempt must have left the job's folder before the next one enters it.
        async with turns.setdefault(offer.job, asyncio.Lock()):
            await serve_offer(site, asked_by, link, offer, verdict)
        complaint = ""

    def make_room(_: object) -> None:
        gc.collect()
        room.release()

    async def tidy() -> None:
        delete_ended(site.register)

    async def keep_tidy() -> None:
        while True:
            await outliving(tidy())
            await asyncio.sleep(_TIDY_SECONDS)

    async with asyncio.TaskGroup() as jobs:
        jobs.create_task(keep_tidy())
        while await room.acquire():
            if offered := await outliving(wait_for_offer(site, seconds=None)):
                jobs.create_task(outliving(work(*offered))).add_done_callback(make_room)
            else:
                room.release()


def expose_metrics(site: Site, address: str) -> None:
    register, turn = Register(site.ledger), threading.Lock()  # each request has a thread of its own

    def pending() -> float:
        with turn:
            return sum(len(record.undecided) for record in register.studies().values())

    metrics.PENDING.set_function(pending)
    expose(address, lambda: site.read_credentials(site.read_config()))


async def serve_once(site: Site) -> None:
    """Serve one job to its end, through any interruptions."""
    delete_ended(site.register)
    seconds = None
    while True:
        try:
            return await serve_offer(site, *await wait_for_offer(site, seconds=seconds))
        except LinkLostError as interruption:
            seconds = site.read_config().network.rejoin_seconds
            if not seconds:
                raise
            log.warning("%s Dialling again for up to %g s.", interruption, seconds)


async def wait_for_offer(site: Site, *, seconds: float | None) -> tuple[str, Link, Offer, Verdict]:
    """Return who offers a job, the link, the offer and the last verdict. Dialling may last `seconds`, or for ever."""
    server: Dialler

    def to_server() -> Dialler:
        nonlocal server
        config = site.read_config()
        server = dialler(config, site.read_credentials(config), name=site.name, peer=SERVER)
        return server

    while True:
        link = await keep_dialling(to_server, seconds=seconds)
        log.info("Connected to the server, and waiting for a job.")
        try:
            who = server.certificate_name if server.credentials else "a server without a certificate"
            asked_by, verdict = f"{who} at {server.address}", Verdict()
            # A proposal takes no slot: the link stays this client's spare one.
            with metrics.CONNECTED.track_inprogress():
                while isinstance(message := await link.receive_any(Offer, Propose, seconds=math.inf), Propose):
                    await link.send(verdict := await _consider(site, asked_by, link, _checked(message.offer, link)))
            return asked_by, link, _checked(message, link), verdict
        except LinkLostError:
            await link.close()
            await asyncio.sleep(min(0.1, server.link_settings.redial_seconds))
        except BaseException as error:
            await link.close(error)
            raise


async def _consider(site: Site, asked_by: str, link: Link, offer: Offer) -> Verdict:
    """A refusal stands in the ledger, as that of the offer would."""
    entry, request = JobEntry(site.ledger, offer, link, asked_by=asked_by), None
    try:
        request, config = _request_in(offer, link), site.read_config()
        study = _study_of(site, config, offer, request, entry)
        return await proposals.answer(site, config.clients[site.name], study, offer, request)
    except (ColonnadeError, OSError) as error:
        entry.end(request, error)
        raise


def _study_of(site: Site, config: Federation, offer: Offer, request: Request, entry: JobEntry) -> Study:
    if site.name not in config.clients:
        raise ConfigError(f"the config has no [clients.{site.name}] any more.")
    # The server's address may change, and it is still the same party.
    who = entry.asked_by.rpartition(" at ")[0]
    study = Study(site, config.clients[site.name], offer, request, entry.links[0], asked_by=who)
    entry.study = study.name
    return study


def _checked(offer: Offer, link: Link) -> Offer:
    if not _JOB_ID.fullmatch(offer.job) or (offer.model_job and not _JOB_ID.fullmatch(offer.model_job)):
        raise link.violation("a job ID that is not 32 hexadecimal digits")
    if not _JOB_ID.fullmatch(offer.series) or len(offer.digest) > _DIGEST_DIGITS or offer.ids >= 2**40:
        raise link.violation("an offer that this release does not allow")
    if offer.person and not is_person_name(offer.person):
        raise link.violation("a name that no person can have")
    return offer


async def serve_offer(site: Site, asked_by: str, link: Link, offer: Offer, verdict: Verdict) -> None:
    entry = JobEntry(site.ledger, offer, link, asked_by=asked_by)
    request: Request | None = None
    attempt: Attempt | None = None
    failure: BaseException | None = None
    try:
        request = _request_in(offer, link)
        # The file may have changed while this client waited.
        study = _study_of(site, config := site.read_config(), offer, request, entry)
        study.check()
        if verdict.inputs not in ("", study.inputs):  # the server would count this job as a repeat of another
            raise PolicyError("refuses the job, since its settings changed as that began. Run the job again.")
        attempt = Attempt(site, config, link, offer, entry, study)
        job = {"train": train, "predict": predict, "serve": online.serve, "evaluate": evaluate}.get(
            request.kind, compute
        )
        with metrics.RUNNING.track_inprogress():
            await while_allowed(job(attempt, request), site, attempt.settings.policy, study)
    except BaseException as error:
        failure = error
        raise
    finally:
        try:
            log.info("Job %s: %s.", offer.job, entry.end(request, failure))
        finally:
            await link.close(failure)
            if attempt:
                await attempt.leave_helper(failure)


def _request_in(offer: Offer, link: Link) -> Request:
    try:
        request = Request.model_validate_json(offer.request)
    except ValidationError:
        raise link.violation("a request that this release does not allow") from None
    if request.scores != bool(offer.model_job):
        raise link.violation("a scoring job without a model, or a training job with one")
    # The policy judges `frozen`, and the noise follows the model's settings.
    if request.kind == "train" and request.frozen != request.model_settings.is_frozen:
        raise link.violation("a request that is frozen in one place and not in another")
    return request
