"""Moving a model's level to that of other people than it was trained on."""

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.tasks.task import Task

_STEPS, _TOLERANCE = 500, 1e-7


def shift_for(task: Task, labels: Floats, weights: Floats, margins: Floats, usual: Floats) -> Floats:
    """Return what to add to each output's margin, so that these people's mean score is their mean label.

    `margins` are of the first rows, which the model has not seen. `usual` are the labels of many other people.
    """
    weights, shift, held = weights * sizes_of(task, labels), np.zeros(margins.shape[1]), len(margins)
    if not weights[:held].any():
        return shift
    level, weights = weights @ task.outputs(labels) / weights.sum(), weights[:held] / weights[:held].sum()
    labels, scores = labels[:held], task.predict(margins)
    mean, own_level = weights @ scores, weights @ task.outputs(labels)
    deviations = task.outputs(labels) - own_level
    residuals = deviations - (scores - mean)
    # The held-out rows' level is off by chance. As far as the scores miss that, all of the labels correct it.
    missed = (weights @ (residuals * deviations)).sum() / spread if (spread := (weights @ deviations**2).sum()) else 1
    gap = own_level + np.clip(missed, 0, 1) * (level - own_level) - mean

    noise = weights**2 @ residuals**2
    if not task.quadratic:  # rows that happen to have no case of a rare outcome show no spread either
        sizes = sizes_of(task, usual)
        variance = sizes**2 @ (task.outputs(usual) - task.average(usual)) ** 2 / sizes.sum()
        noise = np.maximum(noise, variance * (weights**2 / sizes_of(task, labels)).sum())
    if gap @ gap <= noise.sum():
        return shift
    # Only the part of the gap that chance does not explain is closed (James and Stein).
    wanted = task.constant_margins(mean + gap * (1 - noise.sum() / (gap @ gap)))
    for _ in range(_STEPS):
        shift += (step := wanted - task.constant_margins(weights @ task.predict(margins + shift)))
        if np.abs(step).max() < _TOLERANCE:
            break
    return shift


def sizes_of(task: Task, labels: Floats) -> Floats:
    """A rate counts by its exposure."""
    return labels[:, -1] if task.measured == "exposure" else np.ones(len(labels))
