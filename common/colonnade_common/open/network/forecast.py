"""What an open network would take at a client."""

import math
from itertools import pairwise

from colonnade_common.config.encoders import DdsaeSettings, Encoder
from colonnade_common.models.plan import Forecast
from colonnade_common.open.network.settings import SharedTraining


def forecast(encoder: Encoder, settings: SharedTraining, shape: tuple[int, ...]) -> Forecast:
    """`shape` is that of the training rows."""
    rows, inputs = shape[0], math.prod(shape[1:])
    if settings.frozen:
        return Forecast(4 * rows * inputs, 4 * rows * inputs)
    if isinstance(encoder, DdsaeSettings):
        weights, activations = encoder.size(shape[1:])
        cut = encoder.cut or encoder.code or 64
    else:
        widths = [inputs, *(getattr(encoder, "layers", None) or [settings.width] * 2)]
        weights, activations, cut = sum(a * b for a, b in pairwise(widths)), sum(widths), widths[-1]
    # Each batch in flight keeps its activations, and the weights that made them.
    batch, in_flight = min(settings.batch_size, rows), min(settings.pipeline + 1, -(-rows // settings.batch_size))
    return Forecast(
        4 * (weights * (8 + in_flight) + 3 * activations * batch * in_flight), 8 * cut * rows * settings.epochs
    )
