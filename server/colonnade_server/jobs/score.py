"""A scoring job: align privately, then score with the saved parts."""

import logging
import secrets
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import nothing_shared
from colonnade_common.config.links import SERVER
from colonnade_common.data.partition import Partition
from colonnade_common.data.scoring import compare_with_training, read_to_score
from colonnade_common.data.tables import Table, write_csv
from colonnade_common.errors import AbsentError, ConfigError
from colonnade_common.federation.schema import require
from colonnade_common.interruption import in_thread
from colonnade_common.models.parts import load_part
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_json
from colonnade_common.storage.locks import locked_file
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.labels.dates import check_dated
from colonnade_server.scorer import Scorer
from colonnade_server.service import Service
from colonnade_server.stages.align import align
from colonnade_server.stages.division import Order

log = logging.getLogger(__name__)

_WAIT_TO_FALL_BACK = 30.0
_Scored = tuple[list[pl.DataFrame], list[str], dict[str, object]]  # with notes, and entries for the summary


async def predict(
    service: Service,
    model_folder: Path,
    out: Path,
    *,
    wait: float | None = None,
    fallback: bool = False,
    reasons: int = 0,
    adverse: bool = False,
) -> None:
    """Score the rows of `predict_data`. Write every one of them to `out`, in order, and a summary beside it."""
    require(service.config, "server.predict_data", "server.id")
    with locked_file(out):
        if out.exists():
            raise ConfigError(f"{out} exists, and is never overwritten. Choose another --out.")
        part = load_part(model_folder, party=SERVER)
        scorer = Scorer(
            service.config, part, model_folder, scratch=out.parent, fallback=fallback, reasons=reasons, adverse=adverse
        )
        usual = _WAIT_TO_FALL_BACK if fallback else WAIT_SECONDS
        await _predict(service, scorer, out, usual if wait is None else wait)


async def _predict(service: Service, scorer: Scorer, out: Path, wait: float) -> None:
    config, job, request = service.config, secrets.token_hex(16), scorer.request
    own, state = config.server, scorer.part.state
    table = await in_thread(read_to_score, own, state, scorer.columns, section=SERVER, dates=scorer.date_columns)
    read = await in_thread(compare_with_training, table, state, section=SERVER, accept=own.accept_drift)
    for name in scorer.date_columns:
        read["notes"] += check_dated(table, name)
        scorer.dates(table)
    tally = Tally(config, request.openings)

    async def run(attempt: Attempt) -> _Scored:
        return await _with_clients(attempt, scorer, table)

    notes, entries, away = list[str](), dict[str, object](), False
    if not scorer.groups:  # selection kept only the server's columns
        scored = [await scorer.score(None, table, np.arange(len(table)), {}, {})]
    else:
        if request.warning:
            log.warning("%s", request.warning)
        study = scorer.study(config, job, listed=table.ids.count())
        try:
            scored, notes, entries = await retry(
                run,
                service=service,
                groups=scorer.groups,
                optional=scorer.optional,
                tally=tally,
                study=study,
                wait=wait,
            )
        except AbsentError as absence:
            if not scorer.falls_back:
                raise
            scored, notes, away = [], [f"Every row has the fallback's score, since {absence}"], True
            log.warning("%s", notes[0])
    results, aligned = await scorer.results(table, scored, away=away), sum(map(len, scored))
    statuses = dict(results["status"].value_counts(sort=True).rows())
    stability, moved = scorer.stability.of_batch(results)
    for note in moved if stability else ():
        log.warning("%s", note)
    summary = {
        "format": folders.SUMMARY_FORMAT,
        "job": job,
        "status": "finished",
        "model": request.model,
        "protection": request.protection,
        "model_job": scorer.part.job,
        "classes": scorer.part.state["classes"],
        "rows": {"aligned": aligned, "table": len(table)},
        "statuses": statuses,
        "score_stability": stability,
        "shifted_clients": [],
        **entries,
        **read,
        "notes": [*read["notes"], *notes, *moved],
        "opened": tally.disclosures.summary(),
        "wire": tally.wire(),
    }
    write_json(folders.scoring_summary(out), summary)
    write_csv(results, out)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    log.info("Scored %s of %s rows: %s.", f"{len(table) - statuses.get('unmatched', 0):,}", f"{len(table):,}", counts)


async def _with_clients(attempt: Attempt, scorer: Scorer, table: Table) -> _Scored:
    clients = await scorer.offer(attempt)
    cohort = await align(attempt, table.ids, table, scorer.linkage)
    none = np.zeros(len(cohort.rows), np.bool_)
    order = Order.shuffled(cohort, Partition(none, none, ~none), np.random.default_rng())
    if scorer.request.protocol:
        await attempt.dismiss_helper()
    await attempt.enter("evaluate")
    await order.announce(attempt.links)
    scored, notes = [], [*cohort.notes, *attempt.study.notes]
    if len(cohort.rows):
        supplied = {name: rows.test for name, rows in order.supplied.items()}
        scored.append(await scorer.score(attempt, table, order.rows.test, supplied, clients))
    else:
        notes.append(f"No row was scored with the clients: {nothing_shared(table.ids, linked=bool(cohort.linker))}")
        log.warning("%s", notes[-1])
    await attempt.dismiss_helper()
    return scored, notes, {**cohort.linkage, "shifted_clients": attempt.study.shifted}
