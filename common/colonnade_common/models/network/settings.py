"""Settings of the split network."""

from typing import Annotated, Literal

from pydantic import Field

from colonnade_common.config.base import Settings
from colonnade_common.config.encoders import MAX_LAYERS, MAX_WIDTH

Codec = Literal["float32", "float16", "int8", "int4"]


class SharedTraining(Settings):
    """The part that clients are told."""

    epochs: int = Field(50, ge=1, le=100_000, description="Passes over the training rows.")
    batch_size: int = Field(256, ge=1, le=16_384, description="Rows in each step.")
    learning_rate: float = Field(0.001, gt=0, le=1, description="Adam's step size.")
    weight_decay: float = Field(0.0, ge=0, le=1, description="Adam's weight decay.")
    schedule: Literal["constant", "cosine"] = Field("constant", description="How the step size changes by epoch.")
    codec: Codec = Field("float32", description="How embeddings and gradients travel in training.")
    pipeline: int = Field(0, ge=0, le=64, description="Batches in flight beyond the current one.")
    frozen: bool = Field(False, description="Each client sends its PreComp or DDSAE codes once, and gets no gradient.")


class SplitnnSettings(SharedTraining):
    head: list[Annotated[int, Field(ge=1, le=MAX_WIDTH)]] = Field(
        [16, 8], max_length=MAX_LAYERS, description="The hidden layers of the server's head. `[]` is one linear layer."
    )
    class_weight: Literal["balanced"] | dict[str, Annotated[float, Field(gt=0)]] | None = Field(
        None, description='Weights in the loss: "balanced", or a weight by class, such as `{ GBM = 2.0 }`.'
    )

    def shared(self) -> SharedTraining:
        return SharedTraining(**{name: getattr(self, name) for name in SharedTraining.model_fields})
