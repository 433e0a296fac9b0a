"""Settings of the split network. Those left out follow from the table's shape (see `defaults`)."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from colonnade_common.config.encoders import MAX_LAYERS, MAX_WIDTH
from colonnade_common.models.spec import ModelSettings

_MOST_DEFAULT_EPOCHS = 600


class SplitnnSettings(ModelSettings):
    model_config = ConfigDict(extra="ignore")  # a plan carries the whole of [splitnn], with the keys of open jobs

    epochs: int | None = Field(
        None, ge=1, le=100_000, description="Passes over the training rows. By default enough for a few hundred steps."
    )
    batch_size: int | None = Field(None, ge=1, le=16_384, description="Rows in each step. By default about 256.")
    learning_rate: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The first step size: how far each weight moves in a sealed job, and Adam's in an open one.",
    )
    weight_decay: float | None = Field(
        None, ge=0, le=1, description="The penalty on squared weights. By default it falls with the number of rows."
    )
    schedule: Literal["constant", "cosine"] | None = Field(
        None, description='How the step size changes. By default "cosine", unless an open job sets `learning_rate`.'
    )
    head: list[Annotated[int, Field(ge=1, le=MAX_WIDTH)]] | None = Field(
        None,
        max_length=MAX_LAYERS,
        description="The hidden layers of the head. `[]` is one linear layer. By default one of 64 units or more.",
    )
    pipeline: int | None = Field(
        None,
        ge=0,
        le=64,
        description="Batches in flight beyond the current one. By default 1 in most sealed jobs, and 0 in open ones.",
    )
    frozen: bool = Field(False, description="No client's encoder learns from the labels: its codes go to the head.")

    @property
    def is_frozen(self) -> bool:
        return self.frozen

    @property
    def most_steps(self) -> int:
        return self.epochs or _MOST_DEFAULT_EPOCHS
