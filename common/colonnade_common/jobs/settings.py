"""The server's description of a job."""

import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from colonnade_common.config.base import ColumnName, Settings
from colonnade_common.config.expressions import Expression
from colonnade_common.models import ModelName
from colonnade_common.tasks import TaskName
from colonnade_common.tasks.thresholds import Rule

Protection = Literal["sealed", "open"]

MAX_FOLDS, MAX_REPEATS = 20, 10


Threshold = Annotated[float, Field(gt=0, lt=1)] | Rule


class JobSettings(Settings):
    model: ModelName = Field("splitnn", description="What to train.")
    protection: Protection = Field(
        "sealed",
        description="Sealed jobs compute on secret shares. An open one sends embeddings and gradients, or randomised "
        "bins, in the clear, and each client's policy must allow it.",
    )
    task: TaskName | None = Field(
        None,
        description="By default: survival with `server.time`, multilabel for a list of labels, binary for two values, "
        "multiclass for text or at most ten whole numbers, otherwise regression. A label that looks like a count needs "
        "it set.",
    )
    tweedie_power: float = Field(
        1.5,
        ge=1.01,
        le=1.99,
        description="In a Tweedie task, the label's variance is in step with this power of its mean.",
    )
    test_fraction: float = Field(
        0.2,
        ge=0,
        lt=1,
        description="The share of rows held out for the test, stratified. With `folds`, `where` or complete cases, "
        "0 unless it is set.",
    )
    score_test: bool = Field(True, description="With false, the test rows are set aside unscored, as `--try` does.")
    validation_fraction: float = Field(0.0, ge=0, lt=1, description="The share of rows held out for validation.")
    split_column: ColumnName | None = Field(
        None,
        description="A column of the server's table that says train, validation or test, in place of the fractions.",
    )
    test_from: datetime.date | None = Field(
        None, description="Test on the rows whose `server.as_of` is this day or later, in place of `test_fraction`."
    )
    group: ColumnName | None = Field(
        None,
        description="A column of the server's table. Rows with the same value stay on one side of the split, and "
        "standard errors are clustered by it.",
    )
    weight: ColumnName | None = Field(
        None, description="A column of the server's table with each row's weight in the loss."
    )
    where: Expression | None = Field(
        None,
        description='A condition on any parties\' columns, such as `"age >= 50 and lab.hdl < 40"`. A linear model and '
        "Table 1 take only the rows that meet it, and nobody learns which they are.",
    )
    by: Expression | None = Field(
        None, description="The column, of any party, by which `describe` divides Table 1. By default the outcome."
    )
    patience: int | None = Field(
        None,
        ge=1,
        description="Stop after this many epochs or rounds without a lower validation loss, and keep the best model.",
    )
    folds: int | None = Field(
        None, ge=2, le=MAX_FOLDS, description="Cross-validate in this many folds, before the final model is fitted."
    )
    repeats: int = Field(1, ge=1, le=MAX_REPEATS, description="How often to cross-validate, each time on other folds.")
    threshold: Threshold | None = Field(
        None,
        description='The score above which a binary model predicts the positive class: a number, `"f1"`, `"youden"` or '
        "`{ sensitivity = 0.9 }`. A rule is applied to the folds, or else to the validation rows. By default 0.5.",
    )
    contributions: bool = Field(False, description="Also train the model again without each client in turn.")
    baseline: bool = Field(
        True, description="Also train the same model on the server's columns alone, to show what the clients add."
    )
    purpose: str = Field(
        "", max_length=500, description="What the study is for. Each site is shown it, and approves no other."
    )

    @model_validator(mode="before")
    @classmethod
    def _folds_replace_the_test(cls, given: object) -> object:
        is_untested = isinstance(given, dict) and (given.get("folds") or given.get("where"))
        return {"test_fraction": 0, **given} if isinstance(given, dict) and is_untested else given

    @property
    def is_tested(self) -> bool:
        return self.score_test and bool(self.test_fraction or self.split_column or self.test_from)

    @property
    def rule(self) -> Rule | None:
        return None if isinstance(self.threshold, float) else self.threshold

    @model_validator(mode="after")
    def _leaves_rows_to_train_on(self) -> Self:
        if self.test_fraction + self.validation_fraction >= 1:
            raise ValueError("test_fraction and validation_fraction leave no training rows; lower one of them")
        if self.test_from and self.split_column:
            raise ValueError("test_from and split_column both choose the test rows; remove one of them")
        if self.patience and not (self.validation_fraction or self.split_column):
            raise ValueError("patience needs validation rows; set validation_fraction, such as 0.15")
        if self.rule and not (self.folds or self.validation_fraction or self.split_column):
            raise ValueError("that threshold is chosen on held-out rows; set folds or validation_fraction")
        if self.contributions and not self.is_tested:
            raise ValueError("contributions are measured on test rows; set test_fraction, such as 0.2")
        return self
