"""A statistic of the cohort, such as Table 1: the server's own figures, and those that clients publish."""

import logging
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from colonnade_common.alignment.ids import nothing_shared
from colonnade_common.config.links import SERVER
from colonnade_common.data.description import check_constrained
from colonnade_common.data.row_marks import marks_to_describe
from colonnade_common.data.tables.cleaner import kinds_of
from colonnade_common.errors import PeerError
from colonnade_common.federation.policy import Policy
from colonnade_common.federation.schema import require
from colonnade_common.interruption import in_thread
from colonnade_common.jobs.features import check_describing
from colonnade_common.jobs.request import Request
from colonnade_common.link.link import gather
from colonnade_common.models.legend import MAX_NAME
from colonnade_common.models.marking import MarkCounts, Marking
from colonnade_common.programs.figures import Marks
from colonnade_common.programs.statistics import STATISTICS, Brought, Grouping, Method, StatisticName
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_json
from colonnade_common.storage.locks import locked_folder
from colonnade_common.wire.job_pb2 import Groups
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.coverage import coverage
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.jobs.summary import filing
from colonnade_server.labels.table import LabelledTable
from colonnade_server.service import Service
from colonnade_server.stages import programs
from colonnade_server.stages.align import align
from colonnade_server.stages.periods import in_periods
from colonnade_server.stages.prepare import cells_of
from colonnade_server.stages.published import hear_saved, named_columns
from colonnade_server.studies.budget import Budget
from colonnade_server.studies.study import Study

log = logging.getLogger(__name__)

_RARE_ROWS = Policy().rare_rows


async def compute(
    service: Service,
    kind: StatisticName,
    folder: Path,
    *,
    wait: float = WAIT_SECONDS,
    job: str | None = None,
    table: LabelledTable | None = None,
) -> None:
    """A queue gives the `job` its ID, and has read its `table`."""
    config = service.config
    require(config, "server.data", "server.id", "server.label")
    check_describing(config, helped=config.helper_address is not None)
    job = job or secrets.token_hex(16)
    request = Request(kind=kind, model=config.job.model, purpose=config.job.purpose)
    tally = Tally(config, request.openings)
    with locked_folder(folder):
        folders.claim(folder)
        labelled = table or await in_thread(LabelledTable, config)
        check_constrained(config.server, kinds_of(labelled.table.features))
        requests = {
            name: request.model_copy(update={"optional": own.optional, "asked": config.analysis.asked(name)})
            for name, own in config.clients.items()
        }
        study = await in_thread(
            Study.of_table, config, labelled, requests, job=job, series=service.series, person=service.person
        )

        async def run(attempt: Attempt) -> None:
            named = named_columns(attempt, await attempt.offer())
            results = await _compute(attempt, STATISTICS[kind].load(), labelled, folder)
            opened = {**filing(config), **named, "opened": tally.disclosures.summary(), "wire": tally.wire()}
            write_json(
                folder / folders.SUMMARY,
                {"format": folders.SUMMARY_FORMAT, "job": job, "status": "finished", **results, **opened},
            )

        await retry(
            run,
            service=service,
            groups=config.groups(),
            optional=config.optional_clients,
            tally=tally,
            study=study,
            wait=wait,
        )


async def _compute(attempt: Attempt, method: Method, labelled: LabelledTable, folder: Path) -> dict[str, Any]:
    cohort = await align(attempt, labelled.ids, labelled.table)
    if not (rows := len(cohort.rows)):
        raise nothing_shared(labelled.ids, linked=bool(cohort.linker))
    cohort = in_periods(attempt, cohort, labelled)
    attempt.study.fix(cohort.rows)
    attempt.budget = budget = Budget(attempt.config, attempt.study, people=cohort.count(), held=cohort.counts)
    covered, bias = await in_thread(coverage, attempt.config, labelled, cohort)
    targets = labelled.targets_of(cohort.rows)
    config, analysis = attempt.config, attempt.config.analysis
    grouping = method.group(targets.task, targets.classes, targets.values)
    grouping = Grouping(grouping.marks[:, :1], []) if analysis.by else grouping
    owners = [name for name in attempt.links if attempt.study.grants[name].show_owners]
    await attempt.enter("evaluate")
    binned = targets.task.has_threshold and grouping.marks.shape[1] > 1
    await gather(
        link.send(Groups(rows=rows, titles=grouping.titles * (name in owners), binned=binned))
        for name, link in attempt.links.items()
    )
    cells = replace(cells_of(labelled.table, cohort.rows), least=_RARE_ROWS)
    noted, titles = await in_thread(marks_to_describe, cells, analysis.asked(SERVER))
    marking = Marking.of(noted, rare_rows=_RARE_ROWS)
    own = await in_thread(
        method.hold, Brought(cells.features, np.arange(rows), marking, edges=config.server.edges if binned else None)
    )
    widths = await programs.widths_of(attempt.links)
    keys = {SERVER: own.key, **{name: width.key for name, width in widths.items() if width.key}}
    if analysis.by and not titles:
        titles = [title[:MAX_NAME] for title in widths[analysis.by[0]].groups]
    titles = titles or grouping.titles
    times = config.server.times or method.times(targets.task, targets.values, len(titles) - 1 if analysis.by else 1)
    # Figures that take nothing from a client are the server's alone, and so count against no limit.
    needs_clients = any(analysis.asked(name).clauses or analysis.asked(name).by for name in widths)
    try:
        plan = method.Plan(
            outputs=1 + len(titles) if analysis.by else grouping.marks.shape[1],
            groups=[[party] for party in (SERVER, *widths)],
            columns={SERVER: own.columns, **{name: width.columns for name, width in widths.items()}},
            widths={SERVER: own.width, **{name: width.width for name, width in widths.items()}},
            marks={SERVER: marking.counts, **{n: MarkCounts.model_validate_json(w.marks) for n, w in widths.items()}},
            binned={SERVER: own.binned, **{name: width.binned for name, width in widths.items()}},
            condition=analysis.condition,
            tables=dict(cohort.tables),
            train=rows,
            repeats=labelled.repeats,
            staggered=bool(config.server.entry),
            times=len(times) * needs_clients,  # by default their number says something of the events
            shown=[SERVER] * needs_clients + owners,
            published=list(keys)[1:],
        )
    except ValidationError:
        raise PeerError("a client broke the protocol: it sent marks or groups that make no job.") from None
    plan = budget.afford(plan)
    marks = Marks(grouping.marks, cohort.persons, targets.values, times)
    figures = await programs.run(attempt, plan, {SERVER: own.own}, marks, places=cohort.places, scratch=folder)
    await attempt.dismiss_helper()
    if not needs_clients:
        alone = {key: {SERVER: getattr(plan, key)[SERVER]} for key in ("columns", "widths", "marks", "binned")}
        changes = {"groups": [[SERVER]], "tables": {}, "shown": [SERVER], "published": [], "left_out": {}}
        own_plan = plan.model_copy(update=alone | changes | {"times": len(times)})
        figures = await programs.run(None, own_plan, {SERVER: own.own}, marks, scratch=folder) | figures
    budget.note(plan.left_out)
    try:
        results = method.present(keys, figures, titles, times)
    except ValueError:
        raise PeerError("a client broke the protocol: it published a key that does not fit its figures.") from None

    await attempt.enter("save")
    await hear_saved(attempt.links)
    notes = [*grouping.notes]
    if analysis.by:
        notes.append(
            f"If fewer people than rare_rows have no value of {config.job.by} or a rare one, they count with its "
            "commonest value, so that no figure about them follows by subtraction."
        )
    if plan.outputs > 1 and results["class_sizes"] and not any(results["class_sizes"]):
        notes.append(
            "A group has fewer people than rare_rows, or job.where leaves out so few of one, so there are no figures "
            "by group. Merge it with another, or change the condition."
        )
    if kept := [name for name in attempt.links if name not in keys]:
        notes.append(f"The rows of {', '.join(kept)} stay there. A site publishes its own with policy.publish = true.")
    for note in notes:
        log.warning("%s", note)
    return {
        "rows": {"aligned": rows, "table": len(labelled.table), "unlabelled": labelled.unlabelled},
        "columns": {party: {"numbers": plan.columns[party], "levels": plan.widths[party]} for party in plan.parties},
        **config.job.model_dump(include={"purpose", "where", "by"}, exclude_none=True),
        **({"time": config.server.time} if config.server.time else {}),
        **results,
        "study": attempt.study.summary() | budget.summary(),
        "coverage": covered,
        **cohort.linkage,
        "notes": [*labelled.notes, *cohort.notes, *bias, *notes, *budget.notes(), *attempt.study.notes],
    }
