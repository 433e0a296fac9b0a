"""Progress as a bar on a terminal, and as plain log lines elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

# The level of what every party says even in a quiet trial, since a job can go wrong there without a fault.
NOTICE = logging.INFO + 5
_LINE_SECONDS = 5.0

Report = Callable[[int, int, str], None]

# Hears each stage of a job in a queue, with the steps done and their most. Any thread may call it.
observer: ContextVar[Callable[[str, int, int], None]] = ContextVar("observer", default=lambda stage, done, total: None)


@contextmanager
def progress(title: str) -> Iterator[Report]:
    """Yield `report(completed, total, note)`."""
    with _shown(title) as show:

        def report(completed: int, total: int, note: str) -> None:
            observer.get()(title, completed, total)
            show(completed, total, note)

        yield report


@contextmanager
def _shown(title: str) -> Iterator[Report]:
    if not log.isEnabledFor(logging.INFO):
        yield lambda completed, total, note: None
    elif sys.stderr.isatty():
        yield from _bar(title)
    else:
        yield from _lines(title)


def duration_in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _bar(title: str) -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    columns = (
        TextColumn(title),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        "{task.description}",
    )
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda completed, total, note: bar.update(task, completed=completed, total=total, description=note)


def _lines(title: str) -> Iterator[Report]:
    last_time, unsaid = time.monotonic(), ""
    first: tuple[float, int] | None = None

    def report(completed: int, total: int, note: str) -> None:
        nonlocal first, last_time, unsaid
        now = time.monotonic()
        first, unsaid = first or (now, completed), f"{title} {completed}/{total}{note and ', '}{note}"
        if now - last_time >= _LINE_SECONDS:
            if first[1] < completed < total:
                unsaid += (
                    f", up to {duration_in_words((now - first[0]) / (completed - first[1]) * (total - completed))} left"
                )
            log.info("%s", unsaid)
            last_time, unsaid = now, ""

    yield report
    if unsaid:
        log.info("%s", unsaid)
