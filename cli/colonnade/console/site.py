"""The console at a client, on which its officers read proposals and decide."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from colonnade.console.pages import HOME, Console, go_to
from colonnade.studies.audit import audit_of
from colonnade.studies.display import changes, overview
from colonnade_client.site.approval import Review, withdraw
from colonnade_common.errors import ColonnadeError, explained
from colonnade_common.jobs.register import Register, StudyRecord
from colonnade_common.jobs.study import MAX_REASON
from colonnade_common.storage.ledger import LEDGER, Ledger
from colonnade_common.web.endpoint import Endpoint
from colonnade_common.web.people import People

log = logging.getLogger("colonnade_client")

T = TypeVar("T")
_CHANGED = (
    "Nothing was decided, since the proposal is no longer the one that you were shown. "
    "The server has changed it, this site's table has changed, or a colleague has decided. Please read it again."
)


@asynccontextmanager
async def showing_console(party: str, folder: Path, endpoint: Endpoint) -> AsyncIterator[None]:
    """`folder` is the client's --out."""
    with endpoint.bind() as listener:
        if not any(person.role == "officer" and not person.revoked for person in People(folder).all()):
            log.warning("Nobody can log in yet. Run: colonnade users %s --add NAME --role officer", folder)
        app = application(party, folder)
        serving = asyncio.create_task(endpoint.serve(app, listener, saying="The console is at {}/console."))
        try:
            yield
        finally:
            serving.cancel()
            await asyncio.wait([serving])


def application(party: str, folder: Path) -> FastAPI:
    pages = Console(party, People(folder), ["officer"], str)
    register, turn = Register(Ledger(folder / LEDGER)), threading.Lock()

    async def in_turn(request: Request, work: Callable[[], T]) -> T:
        """A review reads the site's table, which must hold up no job. Two decisions must not cross."""

        def locked() -> T:
            try:
                with turn:
                    return work()
            except OSError as error:
                raise explained(error) from None

        with request.state.connection.kept_waiting():
            return await asyncio.to_thread(locked)

    def record_of(name: str) -> StudyRecord:
        if not (record := register.studies().get(name)):
            raise HTTPException(404, "No such study has been proposed here.")
        return record

    def shown(name: str, form: dict[str, str]) -> Review:
        """Return the proposal whose very terms and text were on the officer's page."""
        for filed in (record := record_of(name)).pending.values():
            if filed.digest == form.get("terms") and (own := Review.of(register, record, filed)).digest == form.get(
                "digest"
            ):
                return own
        raise HTTPException(409, _CHANGED)

    @pages.router.get(HOME)
    async def studies(request: Request) -> Response:
        pages.login_of(request)

        def page() -> Response:
            records = list(register.studies().values())
            waiting = [(record.name, filed) for record in records for filed in record.undecided.values()]
            return pages.page(request, "site.html", waiting=waiting, studies=list(map(overview, records)))

        return await in_turn(request, page)

    @pages.router.get(HOME + "/studies/{name}")
    async def study(request: Request, name: str) -> Response:
        pages.login_of(request)

        def page() -> Response:
            record, reviews, faults = record_of(name), [], []
            for filed in record.pending.values():
                try:
                    reviews.append((Review.of(register, record, filed), filed, record.declined.get(filed.digest)))
                except ColonnadeError as error:  # the study can still be withdrawn
                    faults.append(str(error))
            return pages.page(
                request,
                "study.html",
                record=record,
                overview=overview(record),
                reviews=reviews,
                faults=faults,
                in_force=list(filter(None, map(record.in_force, record.approved))),
                changes=changes,
                longest_reason=MAX_REASON,
            )

        return await in_turn(request, page)

    @pages.router.post(HOME + "/studies/{name}/{decision}")
    async def decide(request: Request, name: str, decision: str) -> Response:
        person, form = await pages.form_of(request)

        def act() -> None:
            if decision == "approve":
                if (review := shown(name, form)).needs_force and "force" not in form:
                    raise HTTPException(422, "This model's scores could give rows away. To accept that, tick the box.")
                review.approve(register, by=person.name)
            elif decision == "decline":
                if not 0 < len(" ".join(form.get("reason", "").split())) <= MAX_REASON:
                    raise HTTPException(422, f"Give a reason of up to {MAX_REASON} characters.")
                shown(name, form).decline(register, by=person.name, reason=form["reason"])
            elif decision == "withdraw":
                withdraw(register, record_of(name).name, by=person.name)
            else:
                raise HTTPException(404, "There is no such page.")

        await in_turn(request, act)
        return go_to(f"{HOME}/studies/{quote(name)}")

    @pages.router.get(HOME + "/audit")
    async def audit(request: Request) -> Response:
        pages.login_of(request)
        return HTMLResponse((await in_turn(request, lambda: audit_of(register, console=HOME)))[0])

    app = FastAPI(openapi_url=None)
    app.include_router(pages.router)
    return app
