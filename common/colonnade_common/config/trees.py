"""Settings of boosted trees."""

from pydantic import Field

from colonnade_common.config.base import Settings


class TreesSettings(Settings):
    rounds: int = Field(100, ge=1, description="Rounds of boosting.")
