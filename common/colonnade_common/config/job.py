"""The server's description of a job."""

from typing import Literal, Self

from pydantic import Field, model_validator

from colonnade_common.config.base import Settings
from colonnade_common.models import ModelName

Protection = Literal["sealed", "open"]
Task = Literal["binary", "multiclass", "multilabel", "regression"]


class JobSettings(Settings):
    model: ModelName = Field("splitnn", description="What to train.")
    protection: Protection = Field(
        "sealed",
        description="Sealed jobs compute on secret shares. An open one sends embeddings and gradients, or randomised "
        "bins, in the clear, and each client's policy must allow it.",
    )
    task: Task | None = Field(
        None,
        description="By default: multilabel for a list of labels, binary for two values, "
        "multiclass for text or at most ten whole numbers, otherwise regression.",
    )
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="Makes the job repeatable. It stays at the server. Random by default."
    )
    split_seed: int | None = Field(
        None,
        ge=0,
        lt=2**63,
        description="The secret key by which IDs are ranked for the split, so that the test rows stay put from job to "
        "job. By default the server keeps one for each `seed`, and one for jobs without.",
    )
    test_fraction: float = Field(0.2, gt=0, lt=1, description="The share of rows held out for the test, stratified.")
    validation_fraction: float = Field(0.0, ge=0, lt=1, description="The share of rows held out for validation.")
    split_column: str | None = Field(
        None,
        description="A column of the server's table that says train, validation or test, in place of the fractions.",
    )
    group: str | None = Field(
        None, description="A column of the server's table. Rows with the same value stay on one side of the split."
    )
    patience: int | None = Field(
        None,
        ge=1,
        description="Stop after this many epochs or rounds without a lower validation loss, and keep the best model.",
    )
    baseline: bool = Field(
        True, description="Also train the same model on the server's columns alone, to show what the clients add."
    )
    checkpoint_seconds: float = Field(30, ge=0, description="The least time between two checkpoints in training.")
    purpose: str = Field("", max_length=500, description="What the job is for. Each site's ledger records it.")

    @model_validator(mode="after")
    def _leaves_rows_to_train_on(self) -> Self:
        if self.test_fraction + self.validation_fraction >= 1:
            raise ValueError("test_fraction and validation_fraction leave no training rows; lower one of them")
        if self.patience and not (self.validation_fraction or self.split_column):
            raise ValueError("patience needs validation rows; set validation_fraction, such as 0.15")
        return self
