"""New labelled rows for a saved model, read as that model reads its columns and its classes."""

from functools import partial

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.links import SERVER
from colonnade_common.data.tables import read_table
from colonnade_common.errors import ConfigError, DataError, quote, quote_some
from colonnade_common.federation.schema import Federation, SeededJob
from colonnade_common.tasks import task_named
from colonnade_server.labels.table import LabelledTable
from colonnade_server.scorer import Scorer


def as_trained(config: Federation, scorer: Scorer, *, by: str | None) -> Federation:
    """Return `config` with the model's own task, clients and dates, and none of the settings for training."""
    state, usual = scorer.part.state, Federation()
    task = task_named(state["task"])
    job = SeededJob(model=scorer.part.model, task=task.name, purpose=config.job.purpose, by=by)
    own = {
        "data": config.server.predict_data,
        "positive": state["classes"][1] if task.has_threshold else config.server.positive,
        "as_of": scorer.date_columns[0] if scorer.date_columns else None,
        "exposure": state.get("exposure"),
    }
    clients = {
        name: config.clients[name].model_copy(update={"optional": name in scorer.optional})
        for group in scorer.groups
        for name in group
    }
    changes = {key: getattr(usual, key) for key in (scorer.part.model, "select", "privacy")}
    changes |= {"job": job, "server": config.server.model_copy(update=own), "clients": clients}
    study = config.study.model_copy(update={"years": None, "show_owners": False})
    return config.model_copy(update=changes | {"study": study})


def read_labelled(config: Federation, scorer: Scorer) -> LabelledTable:
    assert config.server.data is not None
    columns, also = scorer.pipeline.columns, config.analysis.asked(SERVER).names
    read = partial(read_table, config.server.data, config.server, readings=scorer.profile.readings)
    if scorer.date_columns:
        columns = {**columns, scorer.date_columns[0]: "date"}
    return LabelledTable(config, partial(read, columns=columns, also=also))


def labels_of(labelled: LabelledTable, rows: Indices, classes: list[str]) -> Floats:
    """Return them with a column for each of the model's outputs, though these rows may lack a class."""
    found = labelled.targets_of(rows)
    if found.task.labels_are == "flags" and found.classes != classes:
        raise ConfigError(f"the model predicts {quote_some(classes)}. Name those in `label` under [server], in order.")
    if not found.task.has_classes:
        return found.values
    if unknown := [name for name in found.classes if name not in classes]:
        raise DataError(
            f"the label has {quote(unknown[0])}, and the model's classes are {quote_some(classes)}. Correct it."
        )
    if not found.task.exclusive:
        return found.values
    return np.asarray(found.values @ (np.array(found.classes)[:, None] == classes))
