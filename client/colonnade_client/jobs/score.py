"""A scoring job: align privately, then score the shared rows with this client's saved part."""

import logging

from colonnade_client import metrics
from colonnade_client.attempt import Attempt
from colonnade_client.scorer import Scorer
from colonnade_client.stages.division import Division
from colonnade_common.alignment.ids import nothing_shared
from colonnade_common.data.tables import write_csv
from colonnade_common.jobs.request import Request
from colonnade_common.storage import folders

log = logging.getLogger(__name__)


async def predict(attempt: Attempt, request: Request) -> None:
    scorer, link = await Scorer.load(attempt, request), attempt.link
    request, table = scorer.request, scorer.table
    folders.claim(attempt.folder)
    await scorer.accept()
    brought = await attempt.bring(table, request)
    shared, notes = brought.rows, [*brought.notes]
    write_csv(table.ids.gather(shared).sort().to_frame("id"), attempt.folder / folders.SCORED)
    attempt.entry.scored_rows = len(shared)
    metrics.SCORED.inc(len(shared))

    await attempt.enter("evaluate")
    division = await Division.receive(link, brought, table.ids, holds_all=request.holds_all_rows)
    if division.sizes.train or division.sizes.validation:
        raise link.violation("training rows in a scoring job")
    if division.sizes.test:
        await scorer.score(division)
    else:
        notes.append(f"Nothing was scored: {nothing_shared(table.ids, linked=bool(attempt.linker))}")
        log.warning("%s", notes[-1])
    summary = {**scorer.summary, "notes": [*scorer.summary["notes"], *notes]}
    rows = {"aligned": len(shared), "table": len(table)}
    await attempt.finish(request, {"model_job": attempt.offer.model_job, "rows": rows, **summary})
