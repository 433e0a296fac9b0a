"""The model for the people whom a client lacks. They differ from the cohort, so it learns from them too."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.features import Features
from colonnade_common.data.partition import Partition
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.scoring import Pipeline
from colonnade_common.data.tables.cells import count
from colonnade_common.errors import ColonnadeError
from colonnade_common.interruption import in_thread, on_rows
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State
from colonnade_common.tasks.in_the_clear import judge_scores
from colonnade_common.tasks.task import Threshold
from colonnade_server.calibration import shift_for, sizes_of
from colonnade_server.labels.table import LabelledTable, Sample
from colonnade_server.labels.unmatched import LEAST_ROWS, divide_unmatched
from colonnade_server.stages.align import Cohort
from colonnade_server.stages.baseline import baseline
from colonnade_server.stages.division import Division
from colonnade_server.training import Scoring, Training, method_for

log = logging.getLogger(__name__)


async def fallback(
    training: Training, labelled: LabelledTable, cohort: Cohort, sample: Sample, alone: State, threshold: Threshold
) -> tuple[dict[str, Any], State]:
    """Return the summary's entry "fallback", and the state to save. `alone` is the baseline's."""
    job, task = training.config.job, sample.task
    others = await in_thread(divide_unmatched, job, labelled, cohort.rows, sample)
    state, trained, calibration, notes = alone, others.train, others.calibration, list[str]()
    if len(trained):
        try:
            state = await _fit(training, labelled, sample, trained, threshold)
        except ColonnadeError as error:  # a limit that the whole table passes must not cost the federation's model
            notes.append(f"The fallback is the baseline, since the unmatched rows cannot be added: {error}")
            log.warning("%s", notes[0])
            trained = trained[:0]

    def labels_of(rows: Indices) -> Floats:
        """Beside the cohort's rows, they have the model's classes."""
        return labelled.targets_of(np.append(rows, cohort.rows)).values[: len(rows)]

    if len(calibration):
        untested = np.append(calibration, others.train)
        weights = labelled.weights(untested) if job.weight else np.ones(len(untested))
        margins = await _margins(training, labelled, state, calibration)
        state = {**state, "shift": shift_for(task, labels_of(untested), weights, margins, sample.labels.train)}
    elif not task.by_row:
        notes.append("It is not calibrated, since it only ranks people.")
    elif len(cohort.rows) < len(labelled.rows):
        notes.append(f"It is not calibrated: that takes about {3 * LEAST_ROWS} unmatched rows beside the test rows.")

    judged: dict[str, Any] = {"test": None, "baseline": None, "means": None}
    tested = others.test if job.score_test and len(others.test) >= LEAST_ROWS else others.test[:0]
    if len(tested):
        labels = labels_of(tested)
        own = task.predict(await _margins(training, labelled, state, tested) + state.get("shift", 0))
        before = task.predict(await _margins(training, labelled, alone, tested))
        for name, scores in {"test": own, "baseline": before}.items():
            judged[name] = (await judge_scores(task, labels, scores, threshold)).metrics
        if task.by_row and own.shape[1] == 1:
            means = {"label": task.outputs(labels), "fallback": own, "baseline": before}
            sizes = sizes_of(task, labels)
            judged["means"] = {name: float(np.average(part[:, 0], weights=sizes)) for name, part in means.items()}
    elif len(cohort.rows) == len(labelled.rows):
        notes.append("Every labelled row is in the cohort, so nothing shows how it does on people whom a client lacks.")
    elif job.is_tested:
        found = count(len(others.test), "unmatched test row")
        notes.append(f"It is not judged: there would be {found}, and that takes {LEAST_ROWS}.")
    else:
        notes.append("It is not judged, since the job has no test.")
    if others.unknown:
        notes.append(f"It leaves out {count(others.unknown, 'unmatched row')} of classes that the cohort lacks.")
    rows = {"matched": len(sample.rows.train), "unmatched": len(trained), "calibration": len(calibration)}
    shift = state["shift"].tolist() if "shift" in state else None
    return {"rows": rows | {"test": len(tested)}, "shift": shift, **judged, "notes": notes}, state


async def _fit(
    training: Training, labelled: LabelledTable, sample: Sample, unmatched: Indices, threshold: Threshold
) -> State:
    config, table = training.config, labelled.table
    rows = Partition(np.append(sample.rows.train, unmatched), sample.rows.validation, sample.rows.test)
    wider = labelled.sample_of(rows)
    # With no client to take part, the server holds every row.
    everyone = np.concatenate(list(rows))
    cohort = Cohort(everyone, dict.fromkeys(config.clients, np.ones(len(everyone), np.bool_)))
    division = Division.of(cohort, wider, seed=training.seed, split_seed=config.job.split_seed or 0)
    preparation = await in_thread(
        Preparation.fit, table.features, rows.train, config.server.prepare, seed=derive(training.seed, "prepare")
    )
    features = await in_thread(Features.of, preparation, table, division.order.rows, raw=config.spec.raw_columns)
    weights = division.order.rows.map(labelled.weights) if config.job.weight else None
    return (await baseline(replace(training, division=division, weights=weights), features, threshold)).state


async def _margins(training: Training, labelled: LabelledTable, state: State, rows: Indices) -> Floats:
    """Score as the scorer will."""
    config = training.config
    if "average" in state:
        return np.tile(training.division.task.constant_margins(state["average"]), (len(rows), 1))
    pipeline = Pipeline.from_state(state, raw=config.spec.raw_columns, device=config.server.device)
    features = await on_rows(len(rows), pipeline.transform, labelled.table.features, rows)
    return await method_for(config).score(state, Scoring(config, features, None, {}, training.folder))
