"""Work that should end as soon as a peer leaves."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from colonnade_common.link.link import Link

T = TypeVar("T")


async def while_linked(work: Awaitable[T], links: Iterable[Link]) -> T:
    """Return the result of `work`, or cancel it and raise the failure of the first link that ends."""
    task = asyncio.ensure_future(work)
    watchers = [asyncio.create_task(link.ended()) for link in links]
    try:
        await asyncio.wait([task, *watchers], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        raise next(watcher.result() for watcher in watchers if watcher.done())
    finally:
        for pending in (task, *watchers):
            pending.cancel()
        await asyncio.gather(task, *watchers, return_exceptions=True)
