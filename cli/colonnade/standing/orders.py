"""Starting the process of a queued job."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from colonnade_common.storage.files import FILE_MODE
from colonnade_server.standing.queue import Launch
from colonnade_server.standing.store import LOG, Job

_NICENESS = 10


class Order(BaseModel):
    job: Job
    folder: Path
    file: Path
    assignments: list[str]  # the operator's --set
    keyless: bool


def launcher(
    file: Path, assignments: Sequence[str], *, keyless: bool, environment: Mapping[str, str], yields: bool
) -> Launch:
    """A job that `yields` lets scoring come first on a busy machine."""

    async def launch(job: Job, folder: Path) -> Process:
        order = Order(job=job, folder=folder, file=file, assignments=list(assignments), keyless=keyless)
        with open(os.open(folder / LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, FILE_MODE), "wb") as log:
            # In a session of its own, it hears of Ctrl-C only from `serve`.
            worker = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "colonnade.standing.worker"),
                stdin=PIPE,
                stdout=PIPE,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, worker.pid, os.nice(0) + _NICENESS * yields)
        assert worker.stdin is not None
        worker.stdin.write(order.model_dump_json().encode() + b"\n")
        return worker

    return launch
