"""Settings of boosted trees. They mean what they mean in XGBoost."""

from pydantic import Field

from colonnade_common.models.spec import ModelSettings

MAX_BINS = 255  # with one more for missing cells, a bin fits a byte


class TreesSettings(ModelSettings):
    rounds: int = Field(
        100, ge=1, le=100_000, description="Rounds of boosting. Each adds a tree, or one for each class or label."
    )
    depth: int = Field(
        5, ge=1, le=12, description="The most splits between root and leaf. Each level doubles the time and the bytes."
    )
    learning_rate: float = Field(0.1, gt=0, le=1, description="The factor on each leaf's value.")
    bins: int = Field(
        32, ge=2, le=MAX_BINS, description="The most quantile bins for a column. Missing cells get one more."
    )
    l2: float = Field(1.0, ge=0, description="The penalty on squared leaf values: XGBoost's `lambda`.")
    min_child_weight: float = Field(
        1.0, ge=0, description="The least sum of hessians on each side of a split. In regression, a count of rows."
    )
    subsample: float = Field(1.0, gt=0, le=1, description="The chance that a training row is used for a tree.")
    colsample_bytree: float = Field(
        1.0, gt=0, le=1, description="The share of all parties' columns that each tree may split on."
    )

    @property
    def most_steps(self) -> int:
        return self.rounds
