"""The whole of federation.toml. One schema serves a local trial and each real site."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from colonnade_common.config.base import Settings
from colonnade_common.config.links import (
    HELPER,
    MAX_CLIENTS,
    SERVER,
    LinkSettings,
    TlsSettings,
    default_certificate_name,
    is_party_name,
)
from colonnade_common.config.privacy import LabelPrivacy
from colonnade_common.errors import ConfigError
from colonnade_common.federation.parties import ClientSettings, HelperSettings, ServerSettings
from colonnade_common.jobs.settings import JobSettings, Protection
from colonnade_common.models import SPECS
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.network.settings import SplitnnSettings
from colonnade_common.models.spec import ModelSettings, Spec
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.programs.select.settings import SelectSettings


class Federation(Settings):
    job: JobSettings = Field(JobSettings(), description="What to train, and how to divide the rows.")
    select: SelectSettings | None = Field(None, description="Secure feature selection before any model, if present.")
    splitnn: SplitnnSettings = Field(SplitnnSettings(), description="The split network.")
    linear: LinearSettings = Field(LinearSettings(), description="Linear models.")
    trees: TreesSettings = Field(TreesSettings(), description="Boosted trees.")
    privacy: LabelPrivacy = Field(LabelPrivacy(), description="Defences for the server's labels.")
    server: ServerSettings = Field(ServerSettings(), description="The party that holds the labels.")
    helper: HelperSettings = Field(HelperSettings(), description="The party that holds no data.")
    clients: dict[str, ClientSettings] = Field(
        {}, max_length=MAX_CLIENTS, description="One table for each client. At the server, this is the roster."
    )
    tls: TlsSettings = Field({}, validate_default=True, description="This party's certificates.")
    network: LinkSettings = Field(LinkSettings(), description="This party's timeouts.")

    @field_validator("clients")
    @classmethod
    def _names_are_usable(cls, clients: dict[str, ClientSettings]) -> dict[str, ClientSettings]:
        for name in clients:
            if not is_party_name(name) or name.lower() in (SERVER, HELPER):
                raise ValueError(
                    f'"{name}" cannot name a client; use up to 40 letters, digits, - and _, '
                    'starting with a letter, and neither "server" nor "helper"'
                )
        return clients

    @model_validator(mode="after")
    def _certificates_tell_parties_apart(self) -> Self:
        seen: dict[str, str] = {}
        for party in (SERVER, HELPER, *self.clients):
            if (other := seen.setdefault(self.certificate_name(party).lower(), party)) != party:
                raise ValueError(f"{other} and {party} would share one certificate name; rename one of them")
        return self

    def certificate_name(self, party: str) -> str:
        settings = self.server if party == SERVER else self.helper if party == HELPER else self.clients[party]
        return settings.certificate_name or default_certificate_name(party)

    @property
    def spec(self) -> Spec:
        return SPECS[self.job.model]

    @property
    def model_settings(self) -> ModelSettings:
        settings: ModelSettings = getattr(self, self.job.model)
        return settings

    @property
    def protection(self) -> Protection:
        """A job that asks to be open is still sealed if its model has no open protocol for it."""
        protocol = self.spec.open_protocol(frozen=self.model_settings.is_frozen)
        if protocol is None or (
            protocol.needs_defence and not all(getattr(c.privacy, protocol.defence) for c in self.clients.values())
        ):
            return "sealed"
        return self.job.protection

    @property
    def exposes_labels(self) -> bool:
        """Whether the server lifts the rule for a party's own statistics."""
        return self.model_settings.exposes_labels or bool(self.select and self.select.accept_label_exposure)

    @property
    def helper_address(self) -> str | None:
        return self.helper.address if self.helper.enabled else None

    @property
    def optional_clients(self) -> list[str]:
        return [name for name, client in self.clients.items() if client.optional]

    def groups(self) -> list[list[str]]:
        """Return the clients that feed each input of the model: a relay group's members, or one client."""
        groups: dict[tuple[bool, str], list[str]] = {}
        for name, client in self.clients.items():
            groups.setdefault((client.relay is None, client.relay or name), []).append(name)
        return list(groups.values())


def require(config: Federation, *keys: str) -> None:
    """Raise for all the dotted `keys` that a role needs and the file leaves out."""

    def value(key: str) -> object:
        node: object = config
        for part in key.split("."):
            node = node[part] if isinstance(node, dict) else getattr(node, part)
        return node

    faults = [key.rpartition(".") for key in keys if value(key) in (None, [])]
    if faults:
        raise ConfigError("\n".join(f"{name} is not set. Add it under [{table}]." for table, _, name in faults))
