"""Linear models: the client's own gradient, and its scores for every row in every iteration."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from colonnade.leakage.attacks.labels import GradientLeak, covariance_attack
from colonnade.leakage.truth import Truth
from colonnade.leakage.views import Received, View
from colonnade_common.arrays import Floats
from colonnade_common.config.network import SERVER
from colonnade_common.link.tensors import unpack
from colonnade_common.ring.arithmetic import blocks
from colonnade_common.statistics.block import Predictor
from colonnade_common.wire.linear_pb2 import LinearSlope, PartialScores

_MAX_SCORES = 256


def views(truth: Truth, received: Received) -> Iterator[View]:
    outputs = truth.labels.shape[1]
    for client in truth.clients:
        columns = np.asarray(client.features, np.float64)
        columns = columns - columns.mean(axis=0)
        # The transcript holds the first gradient as shares. Opened, it is this, up to sign and the columns' scale.
        gradient = columns.T @ (truth.trained_on - truth.trained_on.mean(axis=0))
        leak = GradientLeak(direction=covariance_attack(columns, gradient, truth.classes))
        scores = islice(_scores(received, client.name, len(columns), outputs), -(-_MAX_SCORES // outputs))
        yield View(
            Predictor.from_state(client.model).scores(np.asarray(client.features)), [np.hstack(list(scores))], leak
        )


def _scores(received: Received, client: str, rows: int, outputs: int) -> Iterator[Floats]:
    """Yield each iteration's scores of the training rows."""
    messages, count = received(receiver=SERVER, sender=client), len(list(blocks(rows, outputs)))
    for message in messages:
        if isinstance(message, LinearSlope):
            parts = islice((part for part in messages if isinstance(part, PartialScores)), count)
            yield np.vstack([unpack(part.scores) for part in parts])
