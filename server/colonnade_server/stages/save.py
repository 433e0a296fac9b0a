"""Writing the server's part of the model, the test rows' predictions, and the settings that applied."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from colonnade_common.config.links import SERVER
from colonnade_common.data.tables import write_csv
from colonnade_common.federation.loading import write_document
from colonnade_common.federation.parties import ON_THE_ROSTER
from colonnade_common.models.parts import ModelPart, save_part
from colonnade_common.storage import folders
from colonnade_common.storage.state import State
from colonnade_server.jobs import predictions
from colonnade_server.labels.table import LabelledTable
from colonnade_server.training import Trained, Training

Deciles = Sequence[Mapping[str, float]]


def save(
    job: str,
    training: Training,
    trained: Trained,
    labelled: LabelledTable,
    fallback: State | None,
    deciles: Deciles | None,
) -> None:
    config, division = training.config, training.division
    by_period = training.attempt and any(name in training.attempt.every for group in training.groups for name in group)
    state = {
        "task": division.task.name,
        "exposure": config.server.exposure,
        "classes": division.classes,
        "groups": training.groups,
        "threshold": trained.evaluation.threshold,
        "optional": config.optional_clients,
        "fallback": fallback,
        "points": config.model_settings.points_scale,
        "deciles": [[step["above"], step["rows"]] for step in deciles or ()],
        "protection": config.protection,
        "frozen": config.model_settings.is_frozen,
        "profile": labelled.profile().state(),
        "as_of": {"column": config.server.as_of, "years": labelled.years} if by_period else None,
        **({"linkage": linker.state} if (linker := division.order.cohort.linker) else {}),
        **({"hazards": hazards} if (hazards := predictions.baseline_hazards(trained.summary)) else {}),
        **training.features.state(),
        **trained.state,
    }
    save_part(training.folder, ModelPart(job, SERVER, config.job.model, state))

    # Without scores, the file has its header alone.
    scores = (
        division.task.outputs(division.labels.test[:0])
        if trained.evaluation.scores is None
        else trained.evaluation.scores
    )
    by_id = np.argsort(division.order.places.test)[: len(scores)]
    task, test, labels = division.task, division.order.rows.test[by_id], division.labels.test[by_id]
    columns = [
        *predictions.row_columns(labelled.table, test, config.server),
        *[predictions.status_column(training.partial[by_id])] * bool(config.optional_clients),
        *predictions.label_columns(task.label_columns(labels, division.classes)),
        *predictions.series(
            task.score_columns(scores[by_id], division.classes, trained.evaluation.threshold, labels[:, -1])
        ),
        *predictions.points_columns(config.model_settings.points_scale, task, scores[by_id]),
        *predictions.survival_columns(hazards, scores[by_id]),
    ]
    write_csv(pl.DataFrame({column.name: column for column in columns}), training.folder / folders.PREDICTIONS)

    resolved = config.model_dump(mode="json", exclude_none=True)
    resolved["job"] |= {"seed": training.seed, "task": division.task.name, "protection": config.protection}
    resolved[config.job.model] |= trained.settings
    resolved["clients"] = {
        name: client.model_dump(mode="json", exclude_none=True, include=set(ON_THE_ROSTER))
        for name, client in config.clients.items()
    }
    write_document(training.folder / folders.CONFIG, resolved)
