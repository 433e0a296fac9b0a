"""The lasting server: it scores with a model, runs the jobs in its queue, or both."""

import asyncio
import logging
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from fastapi import APIRouter

from colonnade_common.config.links import SERVER
from colonnade_common.federation.schema import require
from colonnade_common.models.parts import load_part
from colonnade_common.storage.locks import locked_folder
from colonnade_common.web.endpoint import Endpoint
from colonnade_common.web.people import People
from colonnade_server.online.access import Access, bearer_token
from colonnade_server.online.batches import Batcher
from colonnade_server.online.http import application
from colonnade_server.online.partners import Partners
from colonnade_server.scorer import Scorer
from colonnade_server.service import Service
from colonnade_server.standing import api
from colonnade_server.standing.asking import Load
from colonnade_server.standing.desk import Desk
from colonnade_server.standing.queue import Launch, Queue
from colonnade_server.standing.store import Store

log = logging.getLogger(__name__)

_START_SECONDS = 15.0  # for running partners to join, so that the first callers get no fallback


@dataclass(frozen=True)
class Scoring:
    locate_model: Callable[[], Path]  # as it is now
    token_file: Path
    deadline: float
    fallback: bool
    reasons: int
    adverse: bool = False


async def serve(
    service: Service,
    endpoint: Endpoint,
    *,
    load: Load,
    scoring: Scoring | None,
    runs: Path | None,
    launch: Launch,
    console: Callable[[api.Standing, People, Partners | None], APIRouter],
) -> None:
    """Run until cancelled. Without `runs`, only the operator's own commands join the queue."""
    require(service.config, "server.id", *["server.data", "server.label"] * bool(runs))
    with ExitStack() as stack:
        if runs:
            stack.enter_context(locked_folder(runs, rival="another `colonnade serve`", option="--runs"))
        listener = stack.enter_context(endpoint.bind())
        partners = _partners(service, scoring) if scoring else None
        batcher = Batcher(partners, service.config.server) if partners else None
        people = People(runs) if runs else None
        access = Access(bearer_token(scoring.token_file) if scoring else None, people)
        await service.listen()
        queue, app = Queue(Store(runs), service, launch), application(batcher, partners, access)
        if people:
            standing = api.Standing(queue, service, load)
            app.include_router(api.routes(standing, access))
            app.include_router(console(standing, people, partners))
            if not people.all():
                log.warning("Nobody can submit a job yet. Run: colonnade users %s --add NAME --role analyst", runs)
        desk = Desk(service, queue)

        async def answer() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_START_SECONDS):
                    while partners and not partners.present:
                        await asyncio.sleep(0.02)
            said = ["Scoring at {}/score."] * bool(partners) + ["The console is at {}/console."] * bool(people)
            await endpoint.serve(app, listener, saying=" ".join(said))

        # They are stopped in this order, so that the requests at hand are still answered.
        steps = [answer(), queue.run(), desk.run(stack.enter_context(desk.bind())), service.follow(lambda: load({}))]
        tasks = [*map(asyncio.create_task, steps + ([batcher.run(), partners.keep()] if batcher and partners else []))]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()
                await asyncio.wait([task])


def _partners(service: Service, scoring: Scoring) -> Partners:
    def load(folder: Path) -> Scorer:
        return Scorer(
            service.config,
            load_part(folder, party=SERVER),
            folder,
            scratch=Path(tempfile.gettempdir()),
            kind="serve",
            fallback=scoring.fallback,
            reasons=scoring.reasons,
            adverse=scoring.adverse,
        )

    return Partners(service, locate=scoring.locate_model, load=load, deadline=scoring.deadline)
