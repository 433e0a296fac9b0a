"""A client's part of the split network. A client takes these from the server, so every size has a bound."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from colonnade_common.config.base import ColumnName, FilePath, Settings

MAX_WIDTH = 2048
MAX_LAYERS = 8

Layers = Annotated[list[Annotated[int, Field(ge=1, le=MAX_WIDTH)]], Field(min_length=1, max_length=MAX_LAYERS)]


class MlpSettings(Settings):
    """Fully connected layers."""

    kind: Literal["mlp"] = Field(default="mlp", description="The kind of encoder.")
    layers: Layers | None = Field(
        default=None,
        description="The width of each layer; the last is the cut. By default a sealed job has none, and the head "
        "reads the columns. An open job has two, of which the cut is no wider than the columns.",
    )


class DdsaeSettings(Settings):
    """A deep denoising sparse autoencoder, pretrained at the client without labels."""

    kind: Literal["ddsae"] = Field(default="ddsae", description="The kind of encoder.")
    form: Literal["dense", "convolutional"] | None = Field(
        default=None, description="By default convolutional for signals and dense for columns."
    )
    layers: Layers | None = Field(
        default=None,
        description="Hidden layers before the code. Dense: widths, by default 256, 128. "
        "Convolutional: channels, by default 32, 48, 64; each layer halves the time steps.",
    )
    code: int | None = Field(
        default=None,
        ge=1,
        le=MAX_WIDTH,
        description="Units in the code. Dense: 64 by default, or the prepared width if that is less. "
        "Convolutional: units for each remaining time step, by default 4.",
    )
    cut: int | None = Field(
        default=None,
        ge=1,
        le=MAX_WIDTH,
        description="The width of the convolutional form's cut: by default 128, or 64 if it learns from labels. "
        "The dense form's cut is its code.",
    )
    window: int | None = Field(
        default=None,
        ge=1,
        le=10_000_000,
        description="The convolutional form trains on random stretches of this many samples, and scores whole signals. "
        "By default it trains on whole signals.",
    )
    jitter: float = Field(
        default=0.0,
        ge=0,
        le=10,
        description="In split training, the convolutional form shifts each standardised lead by a random level of this "
        "deviation. That curbs overfitting where a signal's level means nothing, as in an ECG.",
    )
    noise: float = Field(
        default=0.1,
        ge=0,
        le=10,
        description="Deviation of the Gaussian noise added to the standardised input in pretraining.",
    )
    dropout: float = Field(
        default=0.3,
        ge=0,
        lt=1,
        description="The share of units dropped in training. "
        "Dense: in each hidden layer of the encoder. Convolutional: just before the cut.",
    )
    sparsity: float = Field(default=0.05, gt=0, lt=1, description="The target for each code unit's mean activation.")
    sparsity_weight: float = Field(
        default=1.0, ge=0, le=1000, description="The weight of the KL penalty, averaged over the code's units."
    )
    epochs: int = Field(default=50, ge=0, le=1000, description="Passes over the training rows in pretraining.")
    batch_size: int = Field(default=64, ge=1, le=4096, description="Rows in each pretraining batch.")
    learning_rate: float = Field(
        default=0.001, gt=0, le=1, description="Adam's step size in pretraining. It falls to zero over the last 40%."
    )

    def size(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Return about how many weights it has with its decoder, and how many activations for a row."""
        if len(shape) == 1 or self.form == "dense":
            widths = [math.prod(shape), *(self.layers or (256, 128)), self.code or 64]
            return 2 * sum(a * b for a, b in pairwise(widths)), 2 * sum(widths)
        channels, samples = [shape[0], *(self.layers or (32, 48, 64))], min(self.window or shape[1], shape[1])
        weights = 10 * sum(a * b for a, b in pairwise([*channels, channels[-1], self.code or 4]))
        return weights, 2 * sum(width * samples >> depth for depth, width in enumerate(channels))


class KernelsSettings(Settings):
    """Random dilated convolutions of a signal, pooled over time, and then PCA. They need no training."""

    kind: Literal["kernels"] = Field(default="kernels", description="The kind of encoder.")
    kernels: int = Field(default=64, ge=1, le=1024, description="Kernels for each dilation.")
    dilations: list[Annotated[int, Field(ge=1, le=4096)]] = Field(
        default=[1, 2, 3, 5, 8],
        min_length=1,
        max_length=16,
        description="The distances between a kernel's nine taps, in samples. These suit an ECG at 100 Hz.",
    )
    components: int = Field(default=128, ge=1, le=MAX_WIDTH, description="The principal components to keep.")


def _mlp_unless_named(value: object) -> object:
    if isinstance(value, dict) and value.get("kind") == "custom":
        raise ValueError("a custom encoder runs a site's own code, so only a client's own file can name it")
    return {"kind": "mlp", **value} if isinstance(value, dict) else value


Encoder = Annotated[
    MlpSettings | DdsaeSettings | KernelsSettings, Field(discriminator="kind"), BeforeValidator(_mlp_unless_named)
]


class CustomSettings(Settings):
    """A function of the site's own, which turns cells such as text into vectors. It is never in a request."""

    kind: Literal["custom"] = Field(default="custom", description="The kind of encoder.")
    call: str = Field(
        pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z_]\w*$",
        description='As "package.module:function". It gets a Polars frame of text, and returns a vector for each row.',
    )
    columns: list[ColumnName] = Field(
        default=[], description="Those that it gets, and replaces. By default all that the site brings."
    )
    folder: FilePath = Field(
        default=Path(), description="Where else the module may be. By default beside the site's file."
    )
