"""What a trial's worker does for one order. Each role imports only its own package."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from colonnade_common.certificates import Credentials
from colonnade_common.federation.loading import validate
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.request import Request
from colonnade_common.programs.statistics import STATISTICS

Order = dict[str, Any]


async def server(order: Order, dismissed: asyncio.Event) -> None:
    config, credentials = _settings(order)
    from colonnade_server.jobs.score import predict
    from colonnade_server.jobs.train import train
    from colonnade_server.service import start_service

    async with start_service(config, credentials) as service:
        if order.get("kind") == "evaluate":
            from colonnade_server.jobs.evaluate import evaluate

            await evaluate(service, Path(order["model"]), Path(order["out"]), by=order["by"])
        elif "model" in order:
            await predict(service, Path(order["model"]), Path(order["out"]), **order["options"])
        elif order["kind"] in STATISTICS:
            from colonnade_server.jobs.statistic import compute

            await compute(service, order["kind"], Path(order["out"]))
        else:
            await train(service, Path(order["out"]), home=Path(order["home"]), restart=True)


async def client(order: Order, dismissed: asyncio.Event) -> None:
    from colonnade_client.service import serve_offer, wait_for_offer
    from colonnade_client.site.approval import approve_pending
    from colonnade_client.site.site import Site
    from colonnade_client.training import method_for
    from colonnade_common.storage.ledger import LEDGER, Ledger

    config, credentials = _settings(order)
    method_for(Request(kind="predict", **order["preload"]))  # while the server loads its own
    site = Site(
        order["party"],
        lambda: config,
        lambda _: credentials,
        lambda job: Path(order["model"] if job == order.get("model_job") else order["out"]),
        Ledger(Path(order["home"]) / LEDGER),
        approves=approve_pending,
    )
    offer = asyncio.create_task(wait_for_offer(site, seconds=None))
    await _until(dismissed, offer)
    if not offer.cancelled():
        await serve_offer(site, *offer.result())


async def helper(order: Order, dismissed: asyncio.Event) -> None:
    from colonnade_helper.service import serve

    await _until(dismissed, asyncio.create_task(serve(*_settings(order))))


async def line(order: Order, dismissed: asyncio.Event) -> None:
    from colonnade.worker.line import start_line

    async with AsyncExitStack() as stack:
        for listen, target in order["routes"].items():
            stack.callback(
                (await start_line(listen, target, latency=order["latency"], bandwidth=order["bandwidth"])).close
            )
        await dismissed.wait()


def _settings(order: Order) -> tuple[Federation, Credentials]:
    authority, chain, key = map(str.encode, order["credentials"])
    return validate(order["document"], folder=Path(), source="the config"), Credentials(authority, chain, key)


async def _until(dismissed: asyncio.Event, task: asyncio.Task[Any]) -> None:
    """Wait for `task`, and cancel it once the trial needs this party no more."""
    dismissal = asyncio.create_task(dismissed.wait())
    dismissal.add_done_callback(lambda _: task.cancel())
    await asyncio.wait([task])
    dismissal.cancel()
    if not task.cancelled():
        task.result()
