"""The keys that only an open job can honour, added to the tables in which they stand."""

from typing import Literal

from pydantic import ConfigDict, Field

from colonnade_common.config.privacy import ColumnPrivacy, LabelPrivacy
from colonnade_common.models.network.settings import SplitnnSettings

Codec = Literal["float32", "float16", "int8", "int4"]


class NetworkSettings(SplitnnSettings):
    model_config = ConfigDict(extra="forbid")

    codec: Codec = Field("float32", description="Open jobs: how embeddings and gradients travel in training.")


class LabelDefences(LabelPrivacy):
    gradient_noise: float | None = Field(
        None,
        gt=0,
        le=1000,
        description="Open split network: add noise to the gradients that clients get, shaped to hide the labels. "
        "This is the noise's power over the gradients' own, once a client has averaged all epochs; try 15. "
        "Its effect is measured, not proved.",
    )


class ColumnDefences(ColumnPrivacy):
    decorrelation: float | None = Field(
        None,
        gt=0,
        le=1000,
        description="Open split network, not frozen: the weight of a penalty on the distance correlation "
        "between this client's input and its embeddings. Its effect is measured, not proved.",
    )


def open_keys(table: NetworkSettings | LabelDefences | ColumnDefences) -> list[str]:
    """Return those of these keys that `table` sets."""
    sealed = {*SplitnnSettings.model_fields, *LabelPrivacy.model_fields, *ColumnPrivacy.model_fields}
    return list(table.model_dump(exclude_defaults=True, exclude=sealed))
