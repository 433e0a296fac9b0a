"""What the server asks of one client. It travels as JSON, and the client checks it like a config file."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from colonnade_common.config.job import Protection
from colonnade_common.config.parties import Encoding
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.models import SPECS, ModelName
from colonnade_common.models.selection import spec as selection
from colonnade_common.models.spec import ModelSettings, Spec
from colonnade_common.shares.disclosure import Opening

# The server owns these, but a site that writes one in its own file pins it.
PINNABLE = ("prepare", "encoder", "privacy")


class Request(Encoding):
    kind: Literal["train", "predict"]
    model: ModelName
    protection: Protection = "sealed"
    settings: dict[str, Any] = Field({})  # the model's, in training
    purpose: str = Field("", max_length=500)
    select: bool = False
    frozen: bool = False
    relay: str | None = Field(None, max_length=100)
    privacy: ColumnPrivacy = ColumnPrivacy()
    # The pinnable settings that the server's file leaves at their defaults. For these a site's pin simply applies.
    unset: list[Literal["prepare", "encoder", "privacy"]] = Field([], max_length=3)

    @model_validator(mode="after")
    def _suits_its_model(self) -> Self:
        self.spec.settings.model_validate(self.settings)
        if self.kind == "train" and self.protection == "open" and not self.spec.open_protocol(frozen=self.frozen):
            raise ValueError("this model has no such open protocol")
        return self

    @property
    def spec(self) -> Spec:
        return SPECS[self.model]

    @property
    def model_settings(self) -> ModelSettings:
        return self.spec.settings.model_validate(self.settings)

    @property
    def openings(self) -> tuple[Opening, ...]:
        """All that the job may open."""
        own = self.spec.openings(self.protection, frozen=self.frozen)
        if self.kind == "predict":
            own = tuple(opening for opening in own if opening.in_scoring)
        return tuple(dict.fromkeys((*own, *(selection.OPENS if self.select else ()))))
