"""Each party fits its own steps on the training rows, and then any encoder that needs no labels."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from colonnade_common.arrays import Indices
from colonnade_common.config.links import SERVER
from colonnade_common.data.codes import Coder, coder_for
from colonnade_common.data.contrast import RowMarks
from colonnade_common.data.design import Design
from colonnade_common.data.expressions import Cells
from colonnade_common.data.features import Features, cells_digest
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.row_marks import marks_of
from colonnade_common.data.tables import Table
from colonnade_common.errors import DataError
from colonnade_common.federation.schema import Federation
from colonnade_common.interruption import in_thread
from colonnade_common.seeds import derive
from colonnade_common.wire.job_pb2 import Prepared
from colonnade_server import relay
from colonnade_server.attempt import Attempt
from colonnade_server.checkpoints import Checkpoints
from colonnade_server.labels.table import Sample
from colonnade_server.stages.align import Cohort
from colonnade_server.stages.division import Division
from colonnade_server.training import Training


@dataclass(frozen=True)
class Counts:
    table: int
    prepared: int


async def prepare(
    attempt: Attempt,
    cohort: Cohort,
    sample: Sample,
    division: Division,
    table: Table,
    *,
    config: Federation,
    seed: int,
    checkpoints: Checkpoints,
) -> tuple[Preparation, Mapping[str, Counts]]:
    """Return the server's fitted steps, and each client's count of columns before and after its own."""
    identity = [*sample.fingerprint(), await in_thread(cells_digest, table, cohort.rows)]
    identity += [hashlib.sha256(mask.tobytes()).hexdigest() for mask in cohort.supplied.values()]
    restored, links = checkpoints.restored("prepare"), attempt.links
    if restored and restored["identity"] != identity:
        raise DataError(
            "the shared rows, their labels or their cells have changed since this job began. "
            "Restore the table, or start afresh in a new folder.",
            public="found that the shared rows have changed since this job began.",
        )
    await attempt.enter("prepare")
    await division.order.announce(links)
    for first, *others in (group for group in attempt.groups if len(group) > 1):
        await relay.introduce({name: links[name] for name in (first, *others)})
        if not restored:
            await relay.hand_over(links[first], [links[name] for name in others])
    if restored:
        preparation = Preparation.from_state(restored["preparation"])
    elif config.has_design:
        preparation = await in_thread(_of_terms, config, cells_of(table, sample.rows.train))
    else:
        steps = config.server.prepare
        preparation = await in_thread(
            Preparation.fit, table.features, sample.rows.train, steps, seed=derive(seed, "prepare")
        )
    counts = {}
    for name, link in links.items():
        prepared = await link.receive(Prepared)
        if bool(prepared.prepared_columns) == config.analysis.asked(name).is_idle:
            raise link.violation("a count of columns that does not fit its terms")
        counts[name] = Counts(prepared.table_columns, prepared.prepared_columns)
    if not restored:
        await checkpoints.save(
            "prepare", list(links.values()), {"preparation": preparation.state(), "identity": identity}
        )
    return preparation, counts


def cells_of(table: Table, rows: Indices) -> Cells:
    features = table.features[rows] if table.features.width else table.features
    return Cells(features, len(rows), SERVER, least=1, ids=table.ids.gather(rows))


def _of_terms(config: Federation, cells: Cells) -> Preparation:
    indicators = config.model_settings.filling == "indicator"
    design = Design.fit(config.analysis.asked(SERVER), cells, config.server.reference, indicators=indicators)
    return Preparation.of_terms(design, cells)


def own_marks(config: Federation, table: Table, rows: Indices, preparation: Preparation) -> RowMarks | None:
    return (
        marks_of(cells_of(table, rows), config.analysis.asked(SERVER), preparation.design) if config.is_marked else None
    )


async def encode(training: Training) -> Features:
    """Return the server's columns, as codes if it has an encoder that needs no labels."""
    config, links, rows = training.config, training.links, training.features.rows
    if restored := training.checkpoints.restored("encode"):
        coder = restored["coder"] and Coder.from_state(restored["coder"], device=config.server.device)
        return await in_thread(training.features.coded, coder)
    coder, uses_encoders = None, config.spec.uses_encoders
    settings = coder_for(
        config.server.encoder, signals=False, uses_encoders=uses_encoders, learns_locally=config.protection == "open"
    )
    if settings and training.features.width:
        device = config.server.device
        coder, _ = await in_thread(
            Coder.fit, settings, rows.train, rows.train[np.arange(0)], seed=training.seed, device=device
        )
    # The members of a relay group pretrain in turn, and the last one's result is everyone's.
    for group in (group for group in training.groups if len(group) > 1):
        for sender, recipient in pairwise(group):
            await relay.hand_over(links[sender], [links[recipient]])
        await relay.hand_over(links[group[-1]], [links[name] for name in group[:-1]])
    await training.checkpoints.save("encode", list(links.values()), {"coder": coder and coder.state()})
    return await in_thread(training.features.coded, coder)
