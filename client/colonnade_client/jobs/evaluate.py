"""Judging a saved model on new rows. This client brings its whole table to score, and is shown nothing."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from colonnade_client.attempt import Attempt
from colonnade_client.scorer import Scorer
from colonnade_client.site import policy
from colonnade_client.stages import periods, programs
from colonnade_client.stages.absence import cells_of, joined_marks
from colonnade_client.stages.sealed import joined_table
from colonnade_common.data.row_marks import marks_to_describe
from colonnade_common.errors import PolicyError
from colonnade_common.jobs.request import Request
from colonnade_common.storage import folders
from colonnade_common.wire.job_pb2 import Groups, Saved, Width

_CHOSEN = {"program", "tables", "repeats", "people", "left_out", "sizes", "divider"}


async def evaluate(attempt: Attempt, request: Request) -> None:
    from colonnade_common.programs.judge import MAX_GROUPS, Judge, Judged

    site, link, name, is_dated = attempt.settings, attempt.link, attempt.site.name, bool(attempt.study.proposal.years)
    policy.agree_to_dates(site, request, dated=is_dated)
    scorer = await Scorer.load(attempt, request)
    if site.when and is_dated != attempt.by_period:
        raise link.violation("other dates than the model was trained with")
    request, people = scorer.request, len(scorer.table)
    folders.claim(attempt.folder)
    await attempt.accept(request)
    table, brought = await periods.bring(attempt, request, scorer.table)
    await attempt.enter("evaluate")
    rows = (await link.receive(Groups, seconds=math.inf)).rows
    policy.check_training_rows(site.policy, rows)

    assert brought.order is not None
    features, ids = (
        np.asarray(await replace(scorer, table=table).features(brought.rows)),
        table.ids.gather(brought.rows),
    )
    inputs = await attempt.compute(partial(joined_table, scorer.absence, scorer.inputs, features, brought.order, ids))
    members, titles = None, list[str]()
    if request.asked.by:
        cells = cells_of(site, name, table, brought.rows, optional=request.optional)
        noted, titles = await attempt.compute(partial(marks_to_describe, cells, request.asked, MAX_GROUPS))
        members = joined_marks(site, noted, (), brought.order, optional=request.optional).marks
    await link.send(Width(groups=titles))

    expected = {"model": request.model, "test": rows}
    if saved := scorer.state["model"]["plan"]:
        expected = Judge.following(saved, test=rows).model_dump(exclude=_CHOSEN)
    plan = await programs.receive_plan(attempt, Judge, width=scorer.inputs.width, expected=expected)
    if (plan.divider[1] if plan.divider and plan.divider[0] == name else 0) != len(titles):
        raise link.violation("a plan that differs from its offer")
    if any(0 < size < site.policy.rare_rows for size in (*plan.sizes, rows - sum(plan.sizes))):
        raise PolicyError(f"refuses a group of fewer than its rare_rows, {site.policy.rare_rows:,}. Use larger groups.")
    own = Judged(scorer.inputs, inputs, site.policy.rare_rows, members)
    await programs.run(attempt, plan, own, words=scorer.state["model"]["shares"])

    await attempt.enter("save")
    notes = [*scorer.summary["notes"], *brought.notes, *attempt.bits.notes()]
    entries = {
        "model_job": request.judged,
        "rows": {"aligned": rows, "table": people},
        **scorer.summary,
        "notes": notes,
    }
    await attempt.finish(request, entries, last_word=Saved())
