"""The console at the server: its sites, jobs, reports and models."""

import logging
import math

from fastapi import APIRouter, Request, Response

from colonnade.console.pages import HOME, Console, go_to
from colonnade.report.site import KINDS
from colonnade_common.config.links import SERVER
from colonnade_common.errors import ColonnadeError
from colonnade_common.models import SPECS
from colonnade_common.models.parts import is_retired, manifest_of
from colonnade_common.web.people import People
from colonnade_server.online.partners import Partners
from colonnade_server.standing.api import Standing
from colonnade_server.standing.store import Job

log = logging.getLogger("colonnade_server")

_NEWEST = 30  # of the jobs that have ended, and of the models, until all are asked for


def console(standing: Standing, people: People, partners: Partners | None) -> APIRouter:
    pages = Console(SERVER, people, ("analyst", "officer"), _only_logged)

    def state_of(model: Job) -> str:
        if partners and partners.scorer.part.job == model.id and partners.can_score:
            return "scoring online"
        folder = standing.store.folder(model)
        return "retired" if is_retired(folder) else "usable" if manifest_of(folder).exists() else "deleted"

    @pages.router.get(HOME)
    async def overview(request: Request) -> Response:
        pages.login_of(request)
        jobs, most = standing.store.all()[::-1], None if "all" in request.query_params else _NEWEST
        ended, models = [job for job in jobs if job.is_over], [job for job in jobs if job.has_results and job.model]
        return pages.page(
            request,
            "server.html",
            sites=standing.sites(),
            current=[job for job in reversed(jobs) if not job.is_over],
            ended=ended[:most],
            hidden=len(ended) - len(ended[:most]),
            models=[(job, state_of(job)) for job in models[:most]],
            scoring=partners
            and {
                "job": partners.scorer.part.job,
                "present": partners.present,
                "stability": _known(partners.scorer.stability.recent),
            },
            title_of=_title,
        )

    @pages.router.get(HOME + "/jobs/{start}")
    async def one(request: Request, start: str) -> Response:
        person, job = pages.login_of(request).person, standing.job(start)
        may_cancel = standing.may_cancel(job, person) and not job.is_over
        return pages.page(request, "job.html", job=job, title_of=_title, may_cancel=may_cancel)

    @pages.router.get(HOME + "/jobs/{start}/report")
    async def report(request: Request, start: str) -> Response:
        pages.login_of(request)
        return standing.report(standing.job(start))

    @pages.router.post(HOME + "/jobs/{start}/cancel")
    async def cancel(request: Request, start: str) -> Response:
        person, _ = await pages.form_of(request)
        await standing.cancel(job := standing.job(start), person)
        return go_to(f"{HOME}/jobs/{job.id}")

    return pages.router


def _title(job: Job) -> str:
    words = next((spec.title for spec in SPECS.values() if spec.name == job.model), KINDS.get(job.kind, job.kind))
    return words[0].upper() + words[1:]


def _only_logged(error: ColonnadeError) -> str:
    log.warning("%s", error)
    return "The server has a fault in its own files. Its operator's log has it."


def _known(index: float) -> str:
    return "" if math.isnan(index) else f"{index:.2f}"
