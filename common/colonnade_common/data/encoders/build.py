"""From an encoder's settings to its network."""

import math

from colonnade_common.config.encoders import DdsaeSettings, Encoder
from colonnade_common.data.encoders.convolutional import ConvolutionalDdsae
from colonnade_common.data.encoders.ddsae import DENSE_LAYERS, DenseDdsae
from colonnade_common.data.encoders.encoder import EncoderNetwork, MlpEncoder
from colonnade_common.data.encoders.layers import seeded
from colonnade_common.errors import ConfigError

_MAX_FIRST_LAYER_WEIGHTS = 200_000_000  # with gradients and Adam's moments, 3.2 GB


def build_encoder(settings: Encoder, shape: tuple[int, ...], *, seed: int, width: int = 32) -> EncoderNetwork:
    """Return an untrained encoder for rows of `shape`: (columns,) or (leads, samples).

    `width` is that of the default layers, which also follow random kernels.
    """
    inputs = math.prod(shape)
    if not isinstance(settings, DdsaeSettings):
        layers = getattr(settings, "layers", None) or [width, min(width // 2, inputs)]
        _check_size(inputs * layers[0])
        return MlpEncoder(shape, layers, seed=seed)
    is_signal = len(shape) == 2
    with seeded(seed):
        if is_signal and settings.form != "dense":
            return ConvolutionalDdsae(settings, shape)
        if settings.form == "convolutional":
            message = 'has columns, and the convolutional DDSAE needs signals. Set form = "dense" in its encoder.'
            raise ConfigError(f"This client {message}", public=message)
        _check_size(inputs * (settings.layers or DENSE_LAYERS)[0])
        return DenseDdsae(settings, shape)


def _check_size(first_layer_weights: int) -> None:
    """The settings bound every layer but the first, whose size also depends on the data."""
    if first_layer_weights > _MAX_FIRST_LAYER_WEIGHTS:
        message = (
            f"would need over {_MAX_FIRST_LAYER_WEIGHTS // 10**6} million weights in its encoder's first layer. "
            "Narrow that layer, or use the convolutional DDSAE for signals."
        )
        raise ConfigError(f"This client {message}", public=message)
