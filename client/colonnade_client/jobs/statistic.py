"""A statistic of the cohort, such as Table 1. Its figures may be opened to this site, and to the server."""

import math
from functools import partial

import numpy as np

from colonnade_client.attempt import Attempt
from colonnade_client.site import policy
from colonnade_client.stages import periods, programs
from colonnade_client.stages.absence import ABSENT, cells_of, joined_marks, with_absent_row
from colonnade_common.data.description import check_constrained
from colonnade_common.data.row_marks import marks_to_describe
from colonnade_common.data.tables.cleaner import kinds_of
from colonnade_common.jobs.request import Request
from colonnade_common.models.plan import MAX_OUTPUTS
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.programs.statistics import STATISTICS, Brought
from colonnade_common.storage import folders
from colonnade_common.wire.job_pb2 import Groups, Saved, Width


async def compute(attempt: Attempt, request: Request) -> None:
    site, link, name = attempt.settings, attempt.link, attempt.site.name
    policy.agree_to_describe(site, request)
    policy.agree_to_dates(site, request, dated=bool(attempt.study.proposal.years))
    statistic, table = STATISTICS[request.kind], await attempt.read_data()
    check_constrained(site, kinds_of(table.features) | dict.fromkeys(site.columns, "number"))
    folders.claim(attempt.folder)
    await attempt.accept(request, table=table)
    people = len(table)
    table, brought = await periods.bring(attempt, request, table)

    await attempt.enter("evaluate")
    groups = await link.receive(Groups, seconds=math.inf)
    if len(groups.titles) > MAX_OUTPUTS:
        raise link.violation("impossible groups")
    policy.check_training_rows(site.policy, groups.rows)
    features, order, absent_rows = (
        table.features[brought.rows] if table.features.width else table.features,
        brought.order,
        0,
    )
    assert order is not None and brought.table is not None
    if request.optional and site.absent == "zero" and features.width:
        features, order = with_absent_row(features), np.append(order, ABSENT)
        order[order == ABSENT] = len(brought.rows)
        absent_rows = brought.table.absent_rows
    elif request.optional:
        order = np.append(order.clip(NOWHERE), NOWHERE)
    method, publishes = statistic.load(), site.policy.publish
    cells = cells_of(site, name, table, brought.rows, optional=request.optional)
    noted, titles = await attempt.compute(partial(marks_to_describe, cells, request.asked))
    marking = joined_marks(site, noted, (), brought.order, optional=request.optional)
    edges = site.edges if groups.binned else None
    own = await attempt.compute(partial(method.hold, Brought(features, order, marking, absent_rows, edges)))
    marks, key = marking.counts.model_dump_json(), own.key * publishes
    await link.send(Width(columns=own.columns, width=own.width, key=key, marks=marks, groups=titles, binned=own.binned))
    plan = await programs.receive_plan(attempt, method.Plan, width=own.width, expected={"train": groups.rows})
    if (plan.columns[name], plan.marks[name], plan.binned.get(name, 0)) != (
        own.columns,
        marking.counts,
        own.binned,
    ) or (name in plan.published and not publishes):
        raise link.violation("a plan that differs from its offer")
    if name in plan.published:
        attempt.record_published(what=[statistic.title])
    figures = await programs.run(attempt, plan, own.own)
    # The names of another party's levels are not this site's to see.
    titles = titles or list(groups.titles) or [f"Group {number}" for number in range(1, plan.outputs)]

    await attempt.enter("save")
    unshown = "This site was shown no figure, since the study does not set show_owners."
    summary = {
        "rows": {"aligned": groups.rows, "table": people},
        **(method.present({name: own.key}, figures, titles) if figures else {}),
        "readings": table.describe_columns(),
        "notes": [*table.notes, *brought.notes, *[unshown] * (not attempt.study.show_owners), *attempt.bits.notes()],
    }
    await attempt.finish(request, summary, last_word=Saved())
