"""What both sides work out for themselves, so that it never travels."""

import math

import numpy as np

from colonnade_common.arrays import Indices
from colonnade_common.open.network.settings import SharedTraining


def batches(rows: Indices, settings: SharedTraining, *, order_seed: int, epoch: int, turn: int) -> list[Indices]:
    shuffled = np.random.default_rng([order_seed, epoch, turn]).permutation(rows)
    return [shuffled[start : start + settings.batch_size] for start in range(0, len(rows), settings.batch_size)]


def learning_rate(settings: SharedTraining, epoch: int) -> float:
    if settings.schedule == "constant":
        return settings.learning_rate
    return settings.learning_rate * (1 + math.cos(math.pi * epoch / settings.epochs)) / 2
