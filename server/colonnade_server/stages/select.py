"""Selection on shares. The server learns which of its own columns stay, and how many stay at each client."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from colonnade_common.arrays import Indices
from colonnade_common.config.links import SERVER
from colonnade_common.errors import DataError, PolicyError
from colonnade_common.interruption import in_thread
from colonnade_common.programs.select.inputs import CandidateColumns, orthonormal_targets, without_rare_classes
from colonnade_common.programs.select.program import Select
from colonnade_common.programs.select.settings import SelectSettings
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_server.labels.dominance import is_dominated
from colonnade_server.stages import programs
from colonnade_server.stages.planning import readers, required_bits
from colonnade_server.training import Training

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selected:
    own: Indices  # the server's columns that stay
    counts: dict[str, int]  # how many stay at each client
    summary: dict[str, Any]


async def select(training: Training, settings: SelectSettings) -> Selected:
    assert training.attempt is not None
    await training.attempt.enter("select")
    if not (state := training.checkpoints.restored("select")):
        state = vars(await _select(training, settings))
        await training.checkpoints.save("select", list(training.links.values()), state)
    selected = Selected(**state)
    log.info("Selection kept %s columns.", f"{len(selected.own) + sum(selected.counts.values()):,}")
    return selected


async def _select(training: Training, settings: SelectSettings) -> Selected:
    task, rows = training.division.task, len(training.taught.train)
    labels = without_rare_classes(task.outputs(training.taught.train), one_hot=task.exclusive)
    if not (targets := orthonormal_targets(labels)).shape[1]:
        raise DataError(
            f"fewer than {RARE_ROWS} training rows differ from the commonest label, so selection would be about those "
            "rows' cells. Remove [select], or use more rows."
        )
    is_about_few = task.labels_are == "numbers" and is_dominated(labels, np.ones(rows), has_classes=False)
    if is_about_few and not training.config.exposes_labels:
        raise PolicyError(
            f"fewer than {RARE_ROWS} training rows make up nearly all of the label's variance, so the columns that "
            "stay would tell a client who they are. Tame the label, or set select.accept_label_exposure = true.",
            public="refuses selection on this label; its own log has the cause.",
        )
    own = await in_thread(CandidateColumns.of, np.asarray(training.features.rows.train))
    widths = {SERVER: len(own.positions)}
    widths |= {name: answer.width for name, answer in (await programs.widths_of(training.links)).items()}
    if not sum(widths.values()):
        raise DataError("no party has a column to select from: each is constant, or nearly. Remove [select].")
    columns = {SERVER: training.features.width, **training.columns}
    keep = settings.keep_of(rows=rows, columns=sum(columns.values()))
    plan = Select(
        settings=settings.model_copy(update={"keep": keep}),
        outputs=targets.shape[1],
        groups=[[party] for party in widths],
        columns=columns,
        widths=widths,
        tables=training.tables,
        repeats=training.repeats,
        train=rows,
        shown=readers(training)[0],
    )
    assert training.budget is not None
    config, outputs = training.config, task.count_outputs(training.division.classes)
    plan = training.budget.afford(plan, reserve=required_bits(config, task, rows=rows, outputs=outputs))
    found = await programs.run(
        training.attempt, plan, {SERVER: own}, targets, places=training.division.order.joined, scratch=training.folder
    )
    training.budget.note(plan.left_out)
    if not sum(found.counts["kept"].values()):
        raise DataError(
            f"no column passes the F test at alpha = {settings.alpha:g}, so none has a clear linear bearing on the "
            "label. Raise alpha under [select], set eliminate = false there, or remove [select].",
            public="found no column that passes selection.",
        )
    note = None
    if settings.eliminate and not found.eliminated:
        note = (
            f"Selection keeps the screen's {sum(found.counts['kept'].values()):,} columns: on {rows:,} training rows, "
            f"the joint elimination takes at most {plan.elimination_room:,}. "
            "Lower keep under [select] to run it, or set eliminate = false."
        )
        log.warning("%s", note)
    summary = {
        "alpha": settings.alpha,
        "keep": keep,
        "eliminated": found.eliminated,
        "note": note,
        "counts": found.counts,
        "f_statistics": found.f_statistics or None,
    }
    counts = {name: count for name, count in found.counts["kept"].items() if name != SERVER}
    return Selected(own.positions[found.kept[SERVER]], counts, summary)
