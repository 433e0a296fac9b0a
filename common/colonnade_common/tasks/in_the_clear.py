"""Judging scores that the server has, as in an open job. The same tallies run, on plain integers."""

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.roles import Plain
from colonnade_common.tasks.spec import CURVES, METRICS
from colonnade_common.tasks.tally import MARGIN_BITS, MARGIN_REACH, Findings, Scope, Truth
from colonnade_common.tasks.task import HALF, Coding, Task, Threshold


async def judge_scores(
    task: Task,
    labels: Floats,
    scores: Floats,
    threshold: Threshold = HALF,
    *,
    in_full: bool = False,
    among: Mask | None = None,
) -> Findings:
    """`in_full` adds the intervals and the curves."""
    margins, coding = task.margins(scores).astype(np.float64), Coding()
    if task.labels_are == "numbers":
        centre = float(np.median(margins))
        size = np.sqrt(np.mean(np.square(np.append(labels, margins) - centre))) if task.quadratic else 1
        coding = Coding(centre, 2.0 ** ceil_log2(float(size) or 1))
    coded = ((margins - coding.centre) / coding.unit).clip(-MARGIN_REACH, MARGIN_REACH)
    engine = Plain([SERVER], Disclosures([METRICS, CURVES]))
    tally = task.tally(Scope(len(coded), coded.shape[1], errors=in_full, curves=in_full, subset=among is not None))
    truth = Truth(labels, coding, np.median(coded, axis=0), task.boundary(threshold), among)
    found = await tally.judge(
        engine.input(SERVER, lambda: coded, coded.shape, bits=MARGIN_BITS, bound=MARGIN_REACH), truth
    )
    assert found is not None
    return found
