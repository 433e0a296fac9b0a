"""What the server would have reached alone."""

from dataclasses import replace

import numpy as np

from colonnade_common.config.privacy import LabelPrivacy
from colonnade_common.data.features import Features
from colonnade_server.metrics import Metrics, measure
from colonnade_server.stages.prepare import encode
from colonnade_server.training import Training, method_for


async def baseline(training: Training, features: Features) -> Metrics:
    """Return the test metrics of the same model on `features` alone, or without any, of the average label."""
    config, fold = training.config, training.fold
    if not features.width:
        return measure(
            fold.task, fold.labels.test, np.broadcast_to(fold.labels.train.mean(axis=0), fold.labels.test.shape)
        )
    # Alone, the server has nobody to hide its labels from.
    undefended = config.model_copy(update={"privacy": LabelPrivacy()})
    alone = Training(undefended, training.seed, training.folder, fold, fold.labels, features)
    alone = replace(alone, features=await encode(alone))
    return (await method_for(config.spec, config.protection).train(alone)).evaluation.test
