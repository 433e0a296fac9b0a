"""Table 1 of the shared cohort: the server's own rows, and those that clients publish."""

import logging
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from colonnade_common.alignment.ids import nothing_shared
from colonnade_common.config.links import SERVER
from colonnade_common.federation.policy import Policy
from colonnade_common.federation.schema import require
from colonnade_common.interruption import in_thread
from colonnade_common.jobs.features import check_describing
from colonnade_common.jobs.request import Request
from colonnade_common.link.link import gather
from colonnade_common.programs.describe.program import Describe
from colonnade_common.programs.describe.table import TableOne
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_json
from colonnade_common.storage.locks import locked_folder
from colonnade_common.tasks.classes import Multiclass
from colonnade_common.wire.job_pb2 import Classes
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.labels.exposure import too_wide
from colonnade_server.labels.table import LabelledTable
from colonnade_server.service import Service
from colonnade_server.stages import programs
from colonnade_server.stages.align import align
from colonnade_server.stages.published import hear_saved
from colonnade_server.studies.study import Study

log = logging.getLogger(__name__)

_RARE_ROWS = Policy().rare_rows


async def describe(service: Service, folder: Path, *, wait: float = WAIT_SECONDS) -> None:
    config = service.config
    require(config, "server.data", "server.id", "server.label")
    check_describing(config, helped=config.helper_address is not None)
    job, request = secrets.token_hex(16), Request(kind="describe", model=config.job.model, purpose=config.job.purpose)
    tally = Tally(config, request.openings)
    with locked_folder(folder):
        folders.claim(folder)
        labelled = await in_thread(LabelledTable, config)
        requests = dict.fromkeys(config.clients, request)
        study = await in_thread(Study.of_table, config, labelled, requests, job=job, series=service.series)

        async def run(attempt: Attempt) -> None:
            await attempt.offer()
            results = await _describe(attempt, labelled, folder, exposed=config.exposes_labels)
            opened = {"study": study.summary(), "opened": tally.disclosures.summary(), "wire": tally.wire()}
            write_json(
                folder / folders.SUMMARY,
                {"format": folders.SUMMARY_FORMAT, "job": job, "status": "finished", **results, **opened},
            )

        await retry(run, service=service, groups=config.groups(), optional=(), tally=tally, study=study, wait=wait)


async def _describe(attempt: Attempt, labelled: LabelledTable, folder: Path, *, exposed: bool) -> dict[str, Any]:
    cohort = await align(attempt, labelled.ids)
    if not (rows := len(cohort.rows)):
        raise nothing_shared(labelled.ids)
    attempt.study.fix(rows)
    targets, notes = labelled.targets_of(cohort.rows), [*labelled.notes, *cohort.notes]
    names, marks = targets.classes, targets.task.members(targets.values).astype(np.float64)
    if (marks.sum(axis=1) != 1).any():  # where classes overlap, their cells could be subtracted
        names, marks = [], np.ones((rows, 1))
    sizes: list[int | None] = marks.sum(axis=0).astype(int).tolist()[: len(names)]
    if marks.sum(axis=0).min() < _RARE_ROWS:
        sizes = [None] * len(names)
        notes.append(f"A class has fewer than {_RARE_ROWS} rows, so there are no figures by class.")
    await attempt.enter("evaluate")
    await gather(
        link.send(Classes(names=names, sizes=[size or 0 for size in sizes])) for link in attempt.links.values()
    )
    own = await in_thread(TableOne.of, labelled.table.features, cohort.rows, rare_rows=_RARE_ROWS)
    widths = {name: (width.columns, width.width) for name, width in (await programs.widths_of(attempt.links)).items()}
    hidden, reason = too_wide(Multiclass(), marks, {name: statistics for name, (statistics, _) in widths.items()})
    if hidden := [] if exposed or not any(sizes) else hidden:
        notes.append(
            f"{', '.join(hidden)} got no figures by class, which could give the labels away. "
            f"Counting each figure as a column, {reason}."
        )
    widths = {SERVER: own.statistics.guards.shape, **widths}
    plan = Describe(
        outputs=marks.shape[1],
        groups=[[party] for party in widths],
        columns={party: statistics for party, (statistics, _) in widths.items()},
        widths={party: terms for party, (_, terms) in widths.items()},
        train=rows,
        shown=[party for party in widths if party not in hidden and any(sizes)],
    )
    found = await programs.run(attempt, plan, {SERVER: own.statistics}, marks, scratch=folder)
    await attempt.dismiss_helper()

    await attempt.enter("save")
    tables = {SERVER: own.lines(found.get(SERVER), sizes)}
    for name, published in (await hear_saved(attempt.links)).items():
        tables[name] = published.table or []
        if any(len(line.values) != 1 + len(names) for line in tables[name]):
            raise attempt.links[name].violation("rows of Table 1 for other classes")
    if kept := [name for name in attempt.links if name not in tables]:
        notes.append(f"The rows of {', '.join(kept)} stay there. A site publishes its own with policy.publish = true.")
    for note in notes[len(labelled.notes) + len(cohort.notes) :]:
        log.warning("%s", note)
    return {
        "rows": {"aligned": rows, "table": len(labelled.table), "unlabelled": labelled.unlabelled},
        "columns": {party: {"statistics": count} for party, count in plan.columns.items()},
        "classes": names,
        "class_sizes": sizes,
        "table_one": {party: [line.model_dump() for line in lines] for party, lines in tables.items()},
        "notes": [*notes, *attempt.study.notes],
    }
