"""Progress as a bar on a terminal, and as plain log lines elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

_LINE_SECONDS = 5.0

Report = Callable[[int, str], None]


@contextmanager
def progress(title: str, total: int) -> Iterator[Report]:
    """Yield `report(completed, note)`."""
    if not log.isEnabledFor(logging.INFO):
        yield lambda completed, note: None
    elif sys.stderr.isatty():
        yield from _bar(title, total)
    else:
        yield from _lines(title, total)


def _bar(title: str, total: int) -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task("", total=total)
        yield lambda completed, note: bar.update(task, completed=completed, description=note)


def _lines(title: str, total: int) -> Iterator[Report]:
    last_time, unsaid = time.monotonic(), ""

    def report(completed: int, note: str) -> None:
        nonlocal last_time, unsaid
        unsaid = f"{title} {completed}/{total}{note and ', '}{note}"
        if time.monotonic() - last_time >= _LINE_SECONDS:
            log.info("%s", unsaid)
            last_time, unsaid = time.monotonic(), ""

    yield report
    if unsaid:
        log.info("%s", unsaid)
