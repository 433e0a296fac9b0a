"""Selection on shares. This client learns which of its own columns stay, and their F statistics."""

import logging
from functools import partial

import numpy as np

from colonnade_client.stages import programs
from colonnade_client.training import Training
from colonnade_common.data.tables.cells import count, quote_some
from colonnade_common.programs.select.inputs import CandidateColumns
from colonnade_common.programs.select.program import Select
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Width

log = logging.getLogger(__name__)


async def select(training: Training) -> State:
    """Return the columns that are `kept`, and the `f_statistics` of the screen's survivors by name."""
    await training.attempt.enter("select")
    if not (state := training.checkpoints.restored("select")):
        await training.checkpoints.save("select", (state := await _select(training)).copy)
    return state


async def _select(training: Training) -> State:
    attempt, name, names = training.attempt, training.attempt.site.name, training.features.names
    own = await attempt.compute(
        partial(CandidateColumns.of, np.asarray(training.features.rows.train), training.division.order)
    )
    if len(own.withheld):
        log.info(
            "Left %s out of selection, whose test would be about fewer than %d rows: %s",
            count(len(own.withheld), "column"),
            RARE_ROWS,
            quote_some([names[column] for column in own.withheld], 4),
        )
    await attempt.link.send(Width(columns=len(names), width=len(own.positions)))
    expected = {"train": training.division.sizes.train}
    plan = await programs.receive_plan(attempt, Select, width=len(own.positions), expected=expected)
    found = await programs.run(attempt, plan, own)
    survivors = [names[column] for column in own.positions[found.survivors[name]]]
    # Names are values, never keys, so that none can be mistaken for a part of the checkpoint's format.
    statistics = list(zip(survivors, found.f_statistics[name], strict=True)) if name in found.f_statistics else None
    return {"kept": own.positions[found.kept[name]], "f_statistics": statistics}
