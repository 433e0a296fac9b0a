"""Settings of secure feature selection."""

from pydantic import Field

from colonnade_common.config.base import Settings


class SelectSettings(Settings):
    alpha: float = Field(0.05, gt=0, le=1, description="The level of the joint F test that a column must pass to stay.")
    keep: int | None = Field(
        None,
        ge=1,
        description="How many columns pass the screen, over all parties. By default all, when there are five "
        "training rows or more to a column; otherwise a quarter of the columns, at most 1,000.",
    )
    eliminate: bool = Field(
        True, description="Whether the joint elimination follows the screen. Without it, less is disclosed."
    )
