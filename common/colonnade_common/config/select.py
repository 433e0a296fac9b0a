"""Settings of secure feature selection."""

from pydantic import Field

from colonnade_common.config.base import Settings


class SelectSettings(Settings):
    alpha: float = Field(0.05, gt=0, le=1, description="The level of the F test that a column must pass to stay.")
    keep: int | None = Field(None, ge=1, description="How many columns pass the screen.")
