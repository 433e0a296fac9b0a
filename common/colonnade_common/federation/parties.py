"""The tables that describe each party."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from colonnade_common.config.base import Settings
from colonnade_common.config.encoding import Encoding
from colonnade_common.config.links import Address, ClusterAddress, Fingerprint
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.config.signal import SignalSettings
from colonnade_common.config.table import TableSettings
from colonnade_common.federation.policy import Policy

# `positive = 1` and `positive = true` mean the label as it is written in the table.
_LabelText = Annotated[
    str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value)
]


class Listening(Settings):
    address: Address | None = Field(None, description="What the others dial. `colonnade run` needs none.")
    listen: Address | None = Field(None, description="Where to listen, if that differs from `address`.")


class Named(Settings):
    certificate_name: str | None = Field(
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


class ServerSettings(Listening, DataParty):
    label: str | list[str] | None = Field(None, description="The label column, or a list of them for multilabel.")
    time: str | None = Field(
        None, description="For survival: the column of times, until the event that `label` marks or until censoring."
    )
    positive: _LabelText | None = Field(
        None, description="The positive class of two. Not needed for 0/1, false/true or no/yes."
    )

    @property
    def label_names(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label or []


class HelperSettings(Computing, Listening, Named):
    enabled: bool = Field(True, description="Without a helper, only open jobs can run.")
    fingerprint: Fingerprint | None = Field(
        None, description="The SHA-256 fingerprint of the helper's certificate. Any other helper is refused."
    )


class ClientSettings(DataParty):
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="Makes this site's part repeatable. Random by default. Keep it secret."
    )
    relay: str | None = Field(
        None,
        min_length=1,
        max_length=100,
        description="The relay group: clients that hold the same columns for different rows. The site must set it too.",
    )
    optional: bool = Field(
        False, description="At the server: keep the rows that this client lacks, in training and in scoring."
    )
    signal: SignalSettings | None = Field(None, description="Signals as input, in place of the table's columns.")
    privacy: ColumnPrivacy = Field(ColumnPrivacy(), description="Defences for this client's columns.")
    policy: Policy = Field(Policy(), description="The site's own rules.")
