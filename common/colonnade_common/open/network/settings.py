"""What the server tells the clients of an open network, with every default filled in."""

from typing import Literal

from pydantic import Field

from colonnade_common.config.base import Settings
from colonnade_common.config.encoders import MAX_WIDTH
from colonnade_common.models.network import defaults
from colonnade_common.open.settings import Codec, NetworkSettings


class SharedTraining(Settings):
    epochs: int = Field(ge=1, le=100_000)
    batch_size: int = Field(ge=1, le=16_384)
    learning_rate: float = Field(gt=0, le=1)
    weight_decay: float = Field(0, ge=0, le=1)
    schedule: Literal["constant", "cosine"] = "constant"
    codec: Codec = "float32"
    pipeline: int = Field(0, ge=0, le=64)
    frozen: bool = False
    width: int = Field(32, ge=2, le=MAX_WIDTH)  # of an encoder's default layers


def completed(settings: NetworkSettings, *, rows: int, columns: int, outputs: int) -> defaults.Training:
    """In the clear a step is cheap, so there are more and smaller ones than on shares."""
    settings = settings.model_copy(update={"pipeline": settings.pipeline or 0})
    if settings.learning_rate is not None:  # with its own rate, the job is the one that the papers describe
        published = {"weight_decay": settings.weight_decay or 0, "schedule": settings.schedule or "constant"}
        settings = settings.model_copy(update=published)
    return defaults.training(settings, rows=rows, columns=columns, outputs=outputs, steps=1000, rate=0.01)
