"""Table 1: this site's columns in the shared cohort. Its rows stay here, unless its policy publishes them."""

import math
from functools import partial

from colonnade_client.attempt import Attempt
from colonnade_client.site import policy
from colonnade_client.stages import programs
from colonnade_common.jobs.request import Request
from colonnade_common.models.plan import MAX_OUTPUTS
from colonnade_common.programs.describe.program import Describe
from colonnade_common.programs.describe.table import TableOne, without_rare_names
from colonnade_common.programs.published import Published
from colonnade_common.storage import folders
from colonnade_common.wire.job_pb2 import Classes, Width


async def describe(attempt: Attempt, request: Request) -> None:
    site, link, name = attempt.settings, attempt.link, attempt.site.name
    policy.agree_to_describe(site, request)
    table = await attempt.read_data()
    folders.claim(attempt.folder)
    await attempt.accept(request)
    shared, unmatched = await attempt.align(table)
    if not len(shared):
        raise await attempt.explain_no_rows(table)
    policy.check_training_rows(site.policy, len(shared))

    await attempt.enter("evaluate")
    classes = await link.receive(Classes, seconds=math.inf)
    if not len(classes.names) == len(classes.sizes) <= MAX_OUTPUTS:
        raise link.violation("impossible classes")
    own = await attempt.compute(partial(TableOne.of, table.features, shared, rare_rows=site.policy.rare_rows))
    share = own.most_per_column * max(len(classes.names), 1) / len(shared)
    policy.check_disclosure(site.policy, attempt.site.ledger, share)
    statistics, width = own.statistics.guards.shape
    await link.send(Width(columns=statistics, width=width))
    plan = await programs.receive_plan(attempt, Describe, width=width, expected={"train": len(shared)})
    if plan.columns[name] != statistics or (plan.shown and plan.outputs != len(classes.names)):
        raise link.violation("a plan that differs from its offer")
    found = await programs.run(attempt, plan, own.statistics)
    sizes = [size or None for size in classes.sizes]
    lines = own.lines(found.get(name), sizes)

    await attempt.enter("save")
    summary = {
        "rows": {"aligned": len(shared), "table": len(table)},
        "classes": list(classes.names),
        "class_sizes": sizes,
        "table_one": {name: [line.model_dump() for line in lines]},
        "readings": table.describe_columns(),
        "notes": [*table.notes, *unmatched],
    }
    await attempt.finish(
        request, summary, last_word=attempt.publish(Published(table=without_rare_names(lines)), share=share)
    )
