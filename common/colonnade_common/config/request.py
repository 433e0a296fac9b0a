"""What the server asks of one client. It travels as JSON, and the client checks it like a config file."""

from typing import Literal

from pydantic import Field

from colonnade_common.config.job import ModelName
from colonnade_common.config.parties import Encoding
from colonnade_common.config.privacy import ColumnPrivacy

# The server owns these, but a site that writes one in its own file pins it.
PINNABLE = ("prepare", "encoder", "privacy")


class Request(Encoding):
    kind: Literal["train", "predict"]
    model: ModelName
    purpose: str = Field("", max_length=500)
    select: bool = False
    frozen: bool = False
    relay: str | None = Field(None, max_length=100)
    privacy: ColumnPrivacy = ColumnPrivacy()
    # The pinnable settings that the server's file leaves at their defaults. For these a site's pin simply applies.
    unset: list[Literal["prepare", "encoder", "privacy"]] = Field([], max_length=3)
