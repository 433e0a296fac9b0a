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
        weights, activations = ddsae_size(encoder, shape[1:])
        cut = encoder.cut or encoder.code or 64
    else:
        widths = [inputs, *(getattr(encoder, "layers", None) or [settings.width] * 2)]
        weights, activations, cut = sum(a * b for a, b in pairwise(widths)), sum(widths), widths[-1]
    # Each batch in flight keeps its activations, and the weights that made them.
    batch, in_flight = min(settings.batch_size, rows), min(settings.pipeline + 1, -(-rows // settings.batch_size))
    return Forecast(
        4 * (weights * (8 + in_flight) + 3 * activations * batch * in_flight), 8 * cut * rows * settings.epochs
    )


def ddsae_size(settings: DdsaeSettings, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return about how many weights it has with its decoder, and how many activations for a row."""
    if len(shape) == 1 or settings.form == "dense":
        widths = [math.prod(shape), *(settings.layers or (256, 128)), settings.code or 64]
        return 2 * sum(a * b for a, b in pairwise(widths)), 2 * sum(widths)
    channels, samples = [shape[0], *(settings.layers or (32, 48, 64))], min(settings.window or shape[1], shape[1])
    weights = 10 * sum(a * b for a, b in pairwise([*channels, channels[-1], settings.code or 4]))
    return weights, 2 * sum(width * samples >> depth for depth, width in enumerate(channels))
