"""The long-running scorer."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from colonnade_common.config.links import SERVER
from colonnade_common.federation.schema import Federation, require
from colonnade_common.models.parts import load_part
from colonnade_server.online.batches import Batcher
from colonnade_server.online.endpoint import Endpoint, bearer_token
from colonnade_server.online.http import application
from colonnade_server.online.partners import Partners
from colonnade_server.scorer import Scorer
from colonnade_server.service import Service

_START_SECONDS = 15.0  # for running partners to join, so that the first callers get no fallback


async def serve(
    service: Service,
    endpoint: Endpoint,
    *,
    read_config: Callable[[], Federation],
    locate_model: Callable[[], Path],
    token_file: Path,
    deadline: float,
    fallback: bool,
    reasons: int,
) -> None:
    """Score until cancelled, with whichever model `locate_model` leads to."""
    require(service.config, "server.id")

    def load(folder: Path) -> Scorer:
        part, scratch = load_part(folder, party=SERVER), Path(tempfile.gettempdir())
        return Scorer(service.config, part, folder, scratch=scratch, kind="serve", fallback=fallback, reasons=reasons)

    with endpoint.bind() as listener:
        partners = Partners(service, read_config=read_config, locate=locate_model, load=load, deadline=deadline)
        batcher = Batcher(partners, service.config.server)
        app = application(batcher, partners, token=bearer_token(token_file))
        await service.listen()
        workers = [asyncio.create_task(partners.keep()), asyncio.create_task(batcher.run())]

        async def answer() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_START_SECONDS):
                    while not partners.present:
                        await asyncio.sleep(0.02)
            await endpoint.serve(app, listener)

        tasks = [asyncio.create_task(answer()), *workers[::-1]]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            # In this order, the requests at hand are still answered.
            for task in tasks:
                task.cancel()
                await asyncio.wait([task])
