"""How a party turns its table into a model's input."""

from pydantic import Field

from colonnade_common.config.base import Settings
from colonnade_common.config.encoders import Encoder, MlpSettings
from colonnade_common.config.steps import Step

MAX_STEPS = 16


class Encoding(Settings):
    prepare: list[Step] = Field([], max_length=MAX_STEPS, description="Column steps, applied in order.")
    encoder: Encoder = Field(
        MlpSettings(), description="This party's part of the split network, or what turns signals into columns."
    )
