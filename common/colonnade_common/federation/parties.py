"""The tables that describe each party."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from colonnade_common.config.base import FilePath, Settings
from colonnade_common.config.constraints import Constraints
from colonnade_common.config.encoders import CustomSettings
from colonnade_common.config.encoding import Encoding
from colonnade_common.config.events import EventSettings
from colonnade_common.config.links import Address, ClusterAddress, Fingerprint
from colonnade_common.config.owners import Owner, keys_of
from colonnade_common.config.signal import SignalSettings
from colonnade_common.config.table import TableSettings
from colonnade_common.federation.policy import Policy, ServerPolicy
from colonnade_common.jobs.parties import Member, Outcome


class Listening(Settings):
    address: Annotated[Address | None, Owner.EACH] = Field(
        None, description="What the others dial. `colonnade run` needs none."
    )
    listen: Annotated[Address | None, Owner.EACH] = Field(
        None, description="Where to listen, if that differs from `address`."
    )


class Named(Settings):
    certificate_name: Annotated[str | None, Owner.BOTH] = Field(
        None,
        max_length=253,
        description="The DNS name in this party's certificate, if an institution's authority issued it.",
    )


class Computing(Settings):
    cluster: ClusterAddress | None = Field(
        None, description='The scheduler of this site\'s own Dask cluster, such as "tls://scheduler:8786".'
    )


class DataParty(Computing, Named, Encoding, TableSettings):
    reference: dict[str, str] = Field(
        {},
        description="By column, the category against which a linear model's effects are given. By default the first.",
    )
    device: str = Field("cpu", description='Where torch computes, such as "cpu", "cuda" or "cuda:1".')


class ServerSettings(Outcome, Listening, DataParty):
    ledger_folder: FilePath = Field(
        Path(), validate_default=True, exclude=True, description="Where the server keeps its ledger and `study.key`."
    )
    policy: ServerPolicy = Field(ServerPolicy(), description="The server's own rules.")


class HelperSettings(Computing, Listening, Named):
    enabled: bool = Field(True, description="Without a helper, only open jobs can run.")
    fingerprint: Fingerprint | None = Field(
        None, description="The SHA-256 fingerprint of the helper's certificate. Any other helper is refused."
    )


class ClientSettings(Constraints, EventSettings, Member, DataParty):
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="Makes this site's part repeatable. Random by default. Keep it secret."
    )
    absent: Literal["missing", "zero"] = Field(
        "missing",
        description="If this client is optional: what a person without a row means. With `zero`, each of its numbers "
        "is 0 for them, as for counts of prescriptions.",
    )
    signal: SignalSettings | None = Field(None, description="Signals as input, in place of the table's columns.")
    custom_encoder: CustomSettings | None = Field(
        None, description='The site\'s own encoder. `encoder = { kind = "custom", … }` sets this too.'
    )
    policy: Policy = Field(Policy(), description="The site's own rules.")

    @model_validator(mode="before")
    @classmethod
    def _custom_encoder_stays_at_the_site(cls, given: object) -> object:
        """`encoder` travels in requests, so a name of code must never be kept there."""
        if not isinstance(given, dict):
            return given
        if isinstance(encoder := given.get("encoder"), dict) and encoder.get("kind") == "custom":
            given = {key: value for key, value in given.items() if key != "encoder"} | {"custom_encoder": encoder}
        own = given.get("custom_encoder")
        return {**given, "custom_encoder": {"folder": ".", **own}} if isinstance(own, dict) else given

    @field_validator("duplicates")
    @classmethod
    def _one_row_for_each_id(cls, rule: str) -> str:
        if rule == "keep":
            raise ValueError(
                '"keep" is for the server alone; a client needs "first", "last" or "aggregate", or `when` for events'
            )
        return rule

    @model_validator(mode="after")
    def _events_are_columns(self) -> Self:
        if self.when and self.signal:
            raise ValueError("`when` makes columns of events, and cannot be used with `signal`; remove one of them")
        if self.custom_encoder and (self.when or self.signal):
            raise ValueError("a custom encoder cannot be used with `when` or `signal`; remove one of them")
        if self.columns and self.link_features:
            raise ValueError(
                'with `columns`, only those are features; in place of link_features, add such as sex = { of = "sex" }'
            )
        return self


# What the server's file says of a client.
ON_THE_ROSTER = keys_of(ClientSettings, Owner.SERVER, Owner.PINNABLE, Owner.BOTH)
