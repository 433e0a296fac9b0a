"""The process of one queued job. It reads an order, writes how the job ended, and never outlives `colonnade serve`."""

import logging
import os
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from filelock import FileLock

from colonnade.commands.server import STOPPED
from colonnade.parties import credentials_of, play, prepare_process
from colonnade.report import page, table_one, wording, write_report
from colonnade.report.judgement import judgements
from colonnade.report.records import read_predictions, read_record, read_summary
from colonnade.standing.orders import Order
from colonnade_common.errors import AbsentError, ColonnadeError, LinkLostError, explained, public_kind
from colonnade_common.federation.loading import load_config, parse_assignments
from colonnade_common.interruption import in_thread
from colonnade_common.storage import folders
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.files import FILE_MODE, write_atomically, write_json
from colonnade_server.errors import ToldError
from colonnade_server.jobs import statistic, train
from colonnade_server.service import start_service
from colonnade_server.standing.asking import configured
from colonnade_server.standing.discretion import Discretion, cause_for_analysts
from colonnade_server.standing.store import SHARED, Ending
from colonnade_server.standing.visit import Visit

log = logging.getLogger("colonnade_server")


async def run(order: Order) -> str:
    """Return the result in a few words."""
    job, folder, own = order.job, order.folder, parse_assignments(order.assignments)
    try:
        usual = load_config(order.file, own)
    except ColonnadeError as error:
        log.warning("%s", error)
        raise ToldError("The server's own file has a fault. Its operator has it, in this job's job.log.") from None
    config = configured(job.kind, job.settings, usual, lambda asked: load_config(order.file, {**own, **asked}))
    discretion = await in_thread(Discretion, config, usual, job.settings)
    if not folders.is_finished(folder):
        async with start_service(config, credentials_of(config, insecure=order.keyless)) as service:
            service.visit, service.person = Visit(config, is_worker=True), job.by or ""
            if job.kind == "train":
                # If the operator has changed the file since the job began, it starts again.
                resume, home = train.has_begun(config, CheckpointStore(folder)), order.file.parent
                await train.train(
                    service, folder, home=home, resume=resume, restart=True, job=job.id, table=discretion.table
                )
            else:
                await statistic.compute(service, "describe", folder, job=job.id, table=discretion.table)
    CheckpointStore(folder).clear()
    write_report(folder)
    return _share(folder, discretion)


def _share(folder: Path, discretion: Discretion) -> str:
    summary = discretion.shared(read_summary(folder))
    result = f"{summary['rows']['aligned']:,} rows."
    if "table_one" in summary:
        report = table_one.render(summary)
    else:
        record = replace(read_record(folder), summary=summary)
        report = page.render(record, read_predictions(folder, record))
        for rows in judgements(summary)[-1:]:
            for key, name in list(rows.main.items())[:1]:
                result = f"{rows.name} {name} {wording.score(rows.values[key])}, from {result}"
    write_atomically(folder / SHARED / folders.REPORT, report.encode())
    write_json(folder / SHARED / folders.SUMMARY, summary)
    return result


async def _answer(order: Order, answers: TextIO) -> None:
    try:
        ending = Ending(status="finished", detail=await run(order))
    except (ColonnadeError, OSError) as error:
        log.warning("%s", failure := explained(error))
        ending = Ending(status="failed", detail=cause_for_analysts(failure), error=public_kind(failure))
        if isinstance(failure, AbsentError | LinkLostError):
            ending.status = "interrupted"
    except Exception:
        log.exception("The job failed unexpectedly.")
        ending = Ending(status="failed", detail="It met a bug in Colonnade. The server's operator has its job.log.")
    print(ending.model_dump_json(), file=answers, flush=True)
    os._exit(0)  # a thread may still be at abandoned work


def _leave_with_serve() -> None:
    sys.stdin.read()
    os._exit(STOPPED)


def main() -> None:
    order, answers = Order.model_validate_json(sys.stdin.buffer.readline()), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not pass for the answer
    threading.Thread(target=_leave_with_serve, daemon=True).start()
    prepare_process("server", insecure=order.keyless)
    # The worker of a `serve` that was killed may not have left yet.
    with FileLock(order.folder / ".worker.lock", mode=FILE_MODE):
        play("server", _answer(order, answers), when_stopped=STOPPED)


if __name__ == "__main__":
    main()
