"""Random dilated convolutions, pooled over time, in the manner of ROCKET (Dempster, Petitjean and Webb, 2020)."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from colonnade_common.arrays import Floats
from colonnade_common.config.encoders import KernelsSettings
from colonnade_common.data.signals import Rows, batches, lead_moments
from colonnade_common.errors import DataError
from colonnade_common.storage.state import State

_TAPS, _STRIDE = 9, 2
_LEAD_SHARE = 0.4  # each kernel reads about this share of the leads
_STRETCHES = 5
_FLOOR = 0.01


def pooled(activations: Floats) -> Floats:
    """Summarise records × time × channels by the log of their mean, their deviation and their typical peak."""
    stretches = np.array_split(activations, min(_STRETCHES, activations.shape[1]), axis=1)
    peaks = np.median([stretch.max(axis=1) for stretch in stretches], axis=0)
    summary: Floats = np.log(np.hstack([activations.mean(axis=1), activations.std(axis=1), peaks]) + _FLOOR)
    return summary


@dataclass(frozen=True)
class Kernels:
    deviations: Floats  # of each lead
    dilations: list[int]
    weights: Floats  # dilations × (leads × taps) × kernels

    @classmethod
    def draw(cls, settings: KernelsSettings, train: Rows, *, seed: int) -> Self:
        _, leads, samples = train.shape
        if not (dilations := [step for step in settings.dilations if step * (_TAPS - 1) < samples]):
            message = f"has signals of {samples} samples, which is too short for its kernels. Lower `dilations`."
            raise DataError(f"This client {message}", public=message)
        random, shape = np.random.default_rng(seed), (len(dilations), leads, 1, settings.kernels)
        chances = random.random(shape)
        reads = (chances < _LEAD_SHARE) | (chances == chances.min(axis=1, keepdims=True))
        weights = random.normal(size=(len(dilations), leads, _TAPS, settings.kernels)) * reads
        # Taps that add up to zero ignore a signal's level.
        weights -= weights.mean(axis=2, keepdims=True)
        deviations = np.sqrt(lead_moments(batches(train))[1])
        flat = weights.reshape(len(dilations), -1, settings.kernels).astype(np.float32)
        return cls(np.where(deviations > 0, deviations, 1).astype(np.float32), dilations, flat)

    def features(self, batch: Floats) -> Floats:
        scaled, parts = batch / self.deviations[:, None], []
        for step, weights in zip(self.dilations, self.weights, strict=True):
            windows = sliding_window_view(scaled, step * (_TAPS - 1) + 1, axis=2)[:, :, ::_STRIDE, ::step]
            taps = windows.transpose(0, 2, 1, 3).reshape(len(batch), -1, len(weights))
            parts.append(pooled(np.maximum(taps @ weights, 0)))
        return np.hstack(parts)

    def state(self) -> State:
        return asdict(self)
