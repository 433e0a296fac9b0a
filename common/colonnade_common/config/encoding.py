"""How a party turns its table into a model's input."""

from typing import Annotated

from pydantic import Field

from colonnade_common.config.base import Settings
from colonnade_common.config.encoders import Encoder, MlpSettings
from colonnade_common.config.owners import Owner
from colonnade_common.config.steps import Step

MAX_STEPS = 16


class Encoding(Settings):
    prepare: Annotated[list[Step], Owner.PINNABLE] = Field(
        [], max_length=MAX_STEPS, description="Column steps, applied in order."
    )
    encoder: Annotated[Encoder, Owner.PINNABLE] = Field(
        MlpSettings(), description="This party's part of the split network, or what turns signals into columns."
    )
