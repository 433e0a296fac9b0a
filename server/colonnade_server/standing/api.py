"""Jobs and sites over HTTP."""

import datetime
import logging
from functools import cached_property
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response, Security
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from colonnade_common.errors import ColonnadeError, PolicyError, quote
from colonnade_common.jobs.register import Register
from colonnade_common.storage import folders
from colonnade_common.web.bodies import TOO_LARGE, short_body
from colonnade_common.web.people import Person
from colonnade_server.online.access import Access, documented
from colonnade_server.service import Service
from colonnade_server.standing.asking import Load, Submission, new_job
from colonnade_server.standing.queue import Queue
from colonnade_server.standing.store import SHARED, Job, Status
from colonnade_server.studies.study import register_of

log = logging.getLogger(__name__)

MAX_OPEN_JOBS = 100  # of one person
PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; form-action 'none'"

_UNKNOWN = {404: "No job has that ID."}
_NO_RESULTS = {409: "The job has not finished, or is the operator's.", 410: "Its files have been deleted."}


class Site(BaseModel):
    name: str
    online: bool
    last_seen: datetime.datetime | None = Field(description="None, if not since the server started.")
    key: str | None = Field(description="The fingerprint of the key that it last came with.")
    to_approve: list[str] = Field(description="The studies in which jobs wait for it.")
    shifted: list[str] = Field([], description="The studies whose models it has flagged: its columns have shifted.")


class Standing:
    """What people can do at the lasting server, through the interface or the console."""

    def __init__(self, queue: Queue, service: Service, load: Load) -> None:
        self.store, self._queue, self._service, self._load = queue.store, queue, service, load

    def submit(self, submission: Submission, person: Person) -> Job:
        if sum(job.by == person.name and not job.is_over for job in self.store.all()) >= MAX_OPEN_JOBS:
            raise HTTPException(429, f"You have {MAX_OPEN_JOBS} jobs that have not ended. Wait, or cancel some.")
        try:
            usual = self._load({})
        except ColonnadeError as error:
            log.warning("%s", error)
            raise HTTPException(503, "The server's own file has a fault. Its operator's log has it.") from None
        try:
            self._queue.submit(job := new_job(submission, usual, self._load, by=person.name))
        except ColonnadeError as error:
            raise HTTPException(403 if isinstance(error, PolicyError) else 422, str(error)) from None
        except OSError as error:
            raise HTTPException(503, f"The server cannot store the job: {error.strerror}.") from None
        return job

    def job(self, start: str) -> Job:
        if not (job := self.store.find(start)):
            raise HTTPException(404, f"No job has the ID {quote(start)}. Give at least its first 8 digits.")
        return job

    @staticmethod
    def may_cancel(job: Job, person: Person) -> bool:
        return person.role == "officer" or job.by == person.name

    async def cancel(self, job: Job, person: Person) -> None:
        if not self.may_cancel(job, person):
            raise HTTPException(403, "Only whoever submitted a job, or an officer, can cancel it.")
        if job.is_over:
            raise HTTPException(409, f"The job has ended: it is {job.status}.")
        await self._queue.cancel(job, by=person.name)

    def result(self, job: Job, name: str) -> bytes:
        if not job.has_results:
            why = "is the operator's, who has its results" if job.by is None else f"is {job.status}"
            raise HTTPException(409, f"The job {why}.")
        try:
            return (self.store.folder(job) / SHARED / name).read_bytes()
        except OSError:
            raise HTTPException(410, _NO_RESULTS[410]) from None

    def report(self, job: Job) -> HTMLResponse:
        return HTMLResponse(self.result(job, folders.REPORT), headers={"Content-Security-Policy": PAGE_POLICY})

    @cached_property
    def _register(self) -> Register:
        return register_of(self._service.config)

    def sites(self) -> list[Site]:
        service, waiting = self._service, [job for job in self.store.all() if job.status == "waiting"]
        studies = self._register.studies().values()
        return [
            Site(
                name=name,
                online=service.is_online(name),
                last_seen=service.last_seen.get(name),
                key=service.keys.get(name),
                to_approve=sorted({job.study for job in waiting if name in job.waiting_for}),
                shifted=[record.name for record in studies if name in record.shifted],
            )
            for name in service.config.clients
        ]


def routes(standing: Standing, access: Access) -> APIRouter:
    router, reader = APIRouter(), Security(access.role("analyst", "officer"))
    body = {"schema": Submission.model_json_schema(), "example": {"kind": "train", "settings": {"job.model": "trees"}}}
    refusals = {
        403: "The token is no analyst's, or a setting is the operator's.",
        413: TOO_LARGE,
        422: "A setting is impossible.",
        429: f"The person has {MAX_OPEN_JOBS} jobs that have not ended.",
    }

    # The body is read here, so that no byte of it is taken from a caller without a token.
    @router.post(
        "/jobs",
        status_code=201,
        responses=documented(refusals),
        openapi_extra={"requestBody": {"required": True, "content": {"application/json": body}}},
    )
    async def submit(request: Request, person: Annotated[Person, Security(access.role("analyst"))]) -> Job:
        """Queue a job that trains, or that describes the cohort. For analysts."""
        return standing.submit(_submission(await short_body(request)), person)

    @router.get("/jobs", dependencies=[reader], responses=documented({}))
    async def jobs(status: Status | None = None, limit: Annotated[int, Query(ge=1, le=10**9)] = 1000) -> list[Job]:
        """The jobs, the newest first. For analysts and officers, as is all that follows."""
        return [job for job in reversed(standing.store.all()) if status in (None, job.status)][:limit]

    @router.get("/jobs/{id}", dependencies=[reader], responses=documented(_UNKNOWN))
    async def job(id: str) -> Job:
        """One job, by its ID or the first 8 digits of that."""
        return standing.job(id)

    @router.get(
        "/jobs/{id}/summary",
        dependencies=[reader],
        response_model=dict[str, Any],
        responses=documented(_UNKNOWN | _NO_RESULTS),
    )
    async def summary(id: str) -> Response:
        """A finished job's figures."""
        return Response(standing.result(standing.job(id), folders.SUMMARY), media_type="application/json")

    @router.get("/jobs/{id}/report", dependencies=[reader], responses=documented(_UNKNOWN | _NO_RESULTS))
    async def report(id: str) -> HTMLResponse:
        """A finished job's report or Table 1, as a page."""
        return standing.report(standing.job(id))

    @router.post("/jobs/{id}/cancel", responses=documented(_UNKNOWN | {409: "The job has ended."}))
    async def cancel(id: str, person: Annotated[Person, reader]) -> Job:
        """Cancel a job. An analyst can cancel only their own."""
        await standing.cancel(job := standing.job(id), person)
        return job

    @router.get("/sites", dependencies=[reader], responses=documented({}))
    async def sites() -> list[Site]:
        """The clients on the roster, and whether each is online."""
        return standing.sites()

    return router


def _submission(body: bytes) -> Submission:
    try:
        return Submission.model_validate(from_json(body, allow_inf_nan=False))
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = quote(".".join(map(str, fault["loc"]))) if fault["loc"] else "The body"
        raise HTTPException(422, f'{place}: {fault["msg"]}. Send {{"kind": "train", "settings": {{...}}}}.') from None
    except ValueError as error:
        raise HTTPException(422, f"The body is not JSON: {error}.") from None
