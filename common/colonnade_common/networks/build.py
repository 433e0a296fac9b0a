"""From an encoder's settings to its network."""

import math

from colonnade_common.config.encoders import Encoder, MlpSettings
from colonnade_common.errors import ConfigError
from colonnade_common.networks.convolutional import ConvolutionalDdsae
from colonnade_common.networks.ddsae import DenseDdsae
from colonnade_common.networks.encoder import EncoderNetwork, MlpEncoder
from colonnade_common.networks.layers import seeded


def build_encoder(settings: Encoder, shape: tuple[int, ...], *, seed: int) -> EncoderNetwork:
    """Return an untrained encoder for rows of `shape`: (columns,) or (leads, samples)."""
    if isinstance(settings, MlpSettings):
        return MlpEncoder(shape, settings.layers or [32, min(16, math.prod(shape))], seed=seed)
    is_signal = len(shape) == 2
    if settings.form == "convolutional" and not is_signal:
        message = 'has columns, and the convolutional DDSAE needs signals. Set form = "dense" in its encoder.'
        raise ConfigError(f"This client {message}", public=message)
    with seeded(seed):
        if is_signal and settings.form != "dense":
            return ConvolutionalDdsae(settings, shape)
        return DenseDdsae(settings, shape)
