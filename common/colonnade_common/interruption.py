"""Long local work, in a thread that ends when the job does."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

FEW_ROWS = 64  # a fitted map takes less time on these than waking a thread does, which shows in an online request

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


class AbandonedError(Exception):
    """Nobody waits for this work any more."""


async def in_thread(work: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T:
    token = _abandoned.set(abandoned := threading.Event())
    try:
        return await asyncio.to_thread(work, *arguments, **options)
    finally:
        abandoned.set()
        _abandoned.reset(token)


async def on_rows(rows: int, work: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T:
    """As `in_thread`, for work that grows with its rows."""
    return work(*arguments, **options) if rows <= FEW_ROWS else await in_thread(work, *arguments, **options)


def stop_if_abandoned() -> None:
    """Call this in every loop whose length a setting decides."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise AbandonedError
