"""Long local work, in a thread that ends when the job does."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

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


def stop_if_abandoned() -> None:
    """Call this in every loop whose length a setting decides."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise AbandonedError
