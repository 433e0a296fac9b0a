"""The rules by which held-out rows choose a threshold."""

from typing import Literal

from pydantic import Field

from colonnade_common.config.base import Settings


class Sensitivity(Settings):
    sensitivity: float = Field(gt=0, lt=1, description="The least share of the positive rows to find.")


Rule = Literal["f1", "youden"] | Sensitivity
