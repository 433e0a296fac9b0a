"""The order in which jobs run. One trains or describes at a time, and one that waits for approval holds up no other."""

import asyncio
import logging
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from colonnade_common.errors import AbsentError, ColonnadeError, LinkLostError
from colonnade_common.wire.job_pb2 import Offer, Propose, Verdict
from colonnade_server.service import Service
from colonnade_server.standing.line import Ended, Line, Moved, Ticket, Turn, Unapproved
from colonnade_server.standing.store import Ending, Job, Store, now
from colonnade_server.studies.waiting import ASK_SECONDS

log = logging.getLogger(__name__)

MAX_INTERRUPTIONS = 5
_LOOK_SECONDS = 0.2
_STOP_SECONDS = 10.0  # for a worker to take leave of its peers
_VERDICT_SECONDS = 60.0

# Starts the worker of a job with that folder. The worker writes one `Ending`, and exits when its input closes.
Launch = Callable[[Job, Path], Awaitable[Process]]


class Queue:
    """An analyst's job runs in a worker that the queue starts. The operator's runs in its command's own process."""

    def __init__(self, store: Store, service: Service, launch: Launch) -> None:
        self.store, self._service, self._launch = store, service, launch
        self._lines: dict[str, Line] = {}  # of the operator's commands
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._offers: dict[str, dict[str, Offer]] = {}  # of each job that waits, by client
        for job in (job for job in store.all() if not job.is_over):
            if job.by is None:
                store.change(job, "failed", "`colonnade serve` stopped, and the job's command has not come back.")
            else:
                store.change(job, "queued")

    def submit(self, job: Job) -> None:
        self.store.add(job)
        log.info("Job %s: submitted by %s.", job.id[:8], job.by or "the operator")

    async def cancel(self, job: Job, *, by: str) -> None:
        self.store.change(job, "cancelled", f"{by} cancelled it.")
        if worker := self._workers.get(job.id):
            worker.cancel()
        if line := self._lines.pop(job.id, None):
            await line.send(Ended(ending=Ending(status="cancelled", detail=f"{by} cancelled this job.")))

    async def run(self) -> None:
        """Run until cancelled. A job that was running then goes on at the next start."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_proposing())
            while True:
                self._workers = {job: task for job, task in self._workers.items() if not task.done()}
                while job := self._next():
                    self.store.change(job, "running", started=job.started or now())
                    if job.by is None:
                        await self._lines[job.id].send(Turn())
                    else:
                        self._workers[job.id] = tasks.create_task(self._work(job))
                await asyncio.sleep(_LOOK_SECONDS)

    async def follow(self, ticket: Ticket, line: Line) -> None:
        """Keep a job's record as its process reports, until that leaves."""
        job = self.store.find(ticket.job)
        if ticket.is_worker:
            if not job or job.id not in self._workers:
                return
            await line.send(Turn())
        elif job and not job.is_over and job.by is not None:
            return await line.send(Ended(ending=Ending(status="failed", detail="`colonnade serve` runs this job.")))
        else:
            self.submit(job := Job(id=ticket.job, kind=ticket.kind, study=ticket.study, purpose=ticket.purpose))
            self._lines[job.id] = line
            if ticket.has_begun:
                self.store.change(job, "running", started=now())
        ending = Ending(status="failed", detail="Its command was killed.")
        try:
            while message := await line.receive():
                if isinstance(message, Ended):
                    ending = message.ending
                elif isinstance(message, Moved) and job.status == "running":
                    job.progress = message.progress
                elif isinstance(message, Unapproved) and job.status == "running":
                    self._wait(job, {name: Offer.FromString(offer) for name, offer in message.offers.items()})
        except ValueError:
            ending = Ending(status="failed", detail="Its command is of another release than `colonnade serve`.")
        finally:
            if self._lines.get(job.id) is line:
                del self._lines[job.id]
        if not ticket.is_worker and self.store.find(job.id) is job:  # or it has come again, as by --resume
            self._end(job, ending)

    def _next(self) -> Job | None:
        """Return a job that can start now, and tell the others why they cannot."""
        jobs = [job for job in self.store.all() if not job.is_over]
        is_busy = bool(self._workers) or any(job.status == "running" and _takes_turns(job) for job in jobs)
        offline = [name for name in self._service.config.clients if not self._service.is_online(name)]
        ahead = int(is_busy)
        for job in (job for job in jobs if job.status == "queued"):
            if offline and job.by is not None:  # a command waits for them by itself, for as long as it was told
                job.detail = f"{' and '.join(offline)} {'are' if offline[1:] else 'is'} offline."
            elif ahead and _takes_turns(job):
                job.detail = f"{ahead:,} {'jobs are' if ahead > 1 else 'job is'} ahead of it."
                ahead += 1
            else:
                return job
        return None

    async def _work(self, job: Job) -> None:
        try:
            worker = await self._launch(job, self.store.folder(job))
        except OSError as error:
            return self._end(job, Ending(status="failed", detail=f"Its process could not start: {error.strerror}."))
        try:
            assert worker.stdout is not None
            said = await worker.stdout.read()
            await worker.wait()
        finally:
            await _stop(worker, gently=job.status != "waiting")
        try:
            ending = Ending.model_validate_json(said)
        except ValueError:
            ending = Ending(status="interrupted", detail="Its process died, perhaps for lack of memory.")
        return self._end(job, ending)

    def _end(self, job: Job, ending: Ending) -> None:
        if job.is_over:
            return
        if ending.status != "interrupted":
            self.store.change(job, ending.status, ending.detail, error=ending.error)
        elif (interruptions := job.interruptions + 1) < MAX_INTERRUPTIONS:
            self.store.change(job, "queued", ending.detail, interruptions=interruptions)
        else:
            detail = f"It was interrupted {interruptions} times. The last: {ending.detail}"
            self.store.change(job, "failed", detail, interruptions=interruptions, error="PeerError")

    def _wait(self, job: Job, offers: dict[str, Offer]) -> None:
        """A site may take days, so the job keeps no process meanwhile."""
        self._offers[job.id] = offers
        self._say_who(job)
        if worker := self._workers.get(job.id):
            worker.cancel()

    def _say_who(self, job: Job) -> None:
        sites = list(self._offers[job.id])
        detail = f'{" and ".join(sites)} {"have" if sites[1:] else "has"} to approve it, in the study "{job.study}".'
        self.store.change(job, "waiting", detail, waiting_for=sites)

    async def _keep_proposing(self) -> None:
        while True:
            await asyncio.sleep(ASK_SECONDS)
            # A site holds one proposal for a study. Two would replace each other under its officer's eyes.
            asked: set[tuple[str, str, str]] = set()
            for job in (job for job in self.store.all() if job.status == "waiting"):
                for name, offer in list(self._offers[job.id].items()):
                    if (place := (name, job.study, offer.model_job)) not in asked:
                        state = await self._propose(name, offer)
                        if state == Verdict.STATE_PENDING:
                            asked.add(place)
                        elif job.status == "waiting":
                            self._hear(job, name, is_approval=state == Verdict.STATE_APPROVED)
            self._offers = {key: own for key, own in self._offers.items() if self._is_waiting(key)}

    def _is_waiting(self, key: str) -> bool:
        return bool((job := self.store.find(key)) and job.status == "waiting")

    def _hear(self, job: Job, name: str, *, is_approval: bool) -> None:
        """After any other answer the job runs again too, hears that answer itself, and files it."""
        self._offers[job.id].pop(name, None)
        if is_approval and self._offers[job.id]:
            self._say_who(job)
        else:
            self.store.change(job, "queued")

    async def _propose(self, name: str, offer: Offer) -> int | None:
        """Return the site's verdict, or None if it refuses. A site that is away has not decided."""
        if name not in self._service.config.clients:
            return None
        try:
            links = await self._service.take([name], seconds=_LOOK_SECONDS, remedy="")
        except ColonnadeError:
            return Verdict.STATE_PENDING
        try:
            await links[name].send(Propose(offer=offer))
            verdict = await links[name].receive(Verdict, seconds=_VERDICT_SECONDS)
        except BaseException as error:
            await links[name].close()
            if not isinstance(error, ColonnadeError):
                raise
            return Verdict.STATE_PENDING if isinstance(error, AbsentError | LinkLostError) else None
        # On a new link, the site's count of the job's bytes leaves the waiting out.
        await (self._service.give_back(links) if verdict.state == Verdict.STATE_PENDING else links[name].close())
        return verdict.state


def _takes_turns(job: Job) -> bool:
    """A batch of scoring spends no study's bits, and should not wait for hours of training."""
    return job.kind != "predict"


async def _stop(worker: Process, *, gently: bool) -> None:
    with suppress(ProcessLookupError):
        worker.terminate() if gently else worker.kill()
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(worker.wait(), _STOP_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
        if worker.stdin:
            worker.stdin.close()
