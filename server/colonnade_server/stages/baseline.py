"""What the server would have reached alone. That model is saved too, as the fallback."""

from dataclasses import replace

import numpy as np

from colonnade_common.config.privacy import LabelPrivacy
from colonnade_common.data.features import Features
from colonnade_common.storage.state import State
from colonnade_server.metrics import Metrics, measure
from colonnade_server.stages.prepare import encode
from colonnade_server.training import Training, method_for


async def baseline(training: Training, features: Features) -> tuple[Metrics, State]:
    """Return the test metrics and the state of the same model on `features` alone, or without any, of the average."""
    config, fold = training.config, training.fold
    if not features.width:
        average = fold.labels.train.mean(axis=0)
        return measure(fold.task, fold.labels.test, np.broadcast_to(average, fold.labels.test.shape)), {
            "average": average
        }
    # Alone, the server has nobody to hide its labels from.
    undefended = config.model_copy(update={"privacy": LabelPrivacy()})
    alone = Training(undefended, training.seed, training.folder, fold, fold.labels, features)
    alone = replace(alone, features=await encode(alone))
    trained = await method_for(config.spec, config.protection).train(alone)
    return trained.evaluation.test, {**alone.features.state(), **trained.state}
