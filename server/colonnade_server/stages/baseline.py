"""What the server would have reached alone."""

from dataclasses import dataclass, replace

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.data.features import Features
from colonnade_common.storage.state import State
from colonnade_common.tasks.in_the_clear import judge_scores
from colonnade_common.tasks.task import Metrics, Threshold
from colonnade_server.stages.prepare import encode
from colonnade_server.training import Training, method_for


@dataclass(frozen=True)
class Baseline:
    metrics: Metrics | None  # of the test rows
    state: State
    kept: Array | None = None  # their margins, as shares that are whole


async def baseline(training: Training, features: Features, threshold: Threshold) -> Baseline:
    """Train the same model on `features` alone, or without any, take the average."""
    config, division = training.config, training.division
    if not features.width:
        average = division.task.average(division.labels.train)
        scores = np.tile(average, (len(division.labels.test), 1))
        found = await judge_scores(division.task, division.labels.test, scores, threshold) if len(scores) else None
        return Baseline(found.metrics if found else None, {"average": average})
    # Alone, the server has nobody to hide its labels from.
    undefended = config.model_copy(update={"privacy": type(config.privacy)()})
    alone = Training(
        undefended,
        training.seed,
        training.folder,
        division,
        division.labels,
        training.table_labels,
        features,
        weights=training.weights,
        rehearsal=True,
        threshold=threshold,
    )
    alone = replace(alone, features=await encode(alone))
    trained = await method_for(config).train(alone)
    return Baseline(
        trained.evaluation.metrics("test"), {**alone.features.state(), **trained.state}, trained.evaluation.kept
    )
