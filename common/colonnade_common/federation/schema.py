"""The whole of federation.toml. One schema serves a local trial and each real site."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from colonnade_common.config.links import (
    HELPER,
    MAX_CLIENTS,
    SERVER,
    LinkSettings,
    TlsSettings,
    default_certificate_name,
)
from colonnade_common.config.owners import Owner
from colonnade_common.errors import ConfigError
from colonnade_common.federation.parties import ClientSettings, HelperSettings, ServerSettings
from colonnade_common.jobs.parties import Member, Outcome
from colonnade_common.jobs.question import Question
from colonnade_common.jobs.settings import JobSettings


class SeededJob(JobSettings):
    seed: int | None = Field(
        None,
        ge=0,
        lt=2**63,
        description="Makes the job repeatable. It stays at the server. By default the study's own.",
    )
    split_seed: int | None = Field(
        None,
        ge=0,
        lt=2**63,
        description="The secret key by which IDs are ranked for the split, so that the test rows stay put from job to "
        "job. By default the server keeps one for each `seed`, and one for jobs without.",
    )
    checkpoint_seconds: float = Field(30, ge=0, description="The least time between two checkpoints in training.")


class Federation(Question):
    """The question, with one party's own paths, keys, addresses and policy."""

    job: Annotated[SeededJob, Owner.SERVER] = Field(
        SeededJob(), description="What to train, and how to divide the rows."
    )
    server: Annotated[ServerSettings, Owner.SERVER] = Field(
        ServerSettings(), description="The party that holds the labels."
    )
    helper: Annotated[HelperSettings, Owner.EACH] = Field(HelperSettings(), description="The party that holds no data.")
    clients: Annotated[dict[str, ClientSettings], Owner.SITE] = Field(
        {}, max_length=MAX_CLIENTS, description="One table for each client. At the server, this is the roster."
    )
    tls: Annotated[TlsSettings, Owner.EACH] = Field({}, validate_default=True, description="This party's certificates.")
    network: Annotated[LinkSettings, Owner.EACH] = Field(LinkSettings(), description="This party's timeouts.")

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
    def helper_address(self) -> str | None:
        return self.helper.address if self.helper.enabled else None

    @property
    def bits_per_row(self) -> float | None:
        """The server's limit on what the clients are shown, unless it is lifted."""
        most = self.server.policy.max_bits_per_row
        return None if most == "unlimited" or self.exposes_labels else most

    def question(self) -> Question:
        """Return what is asked, and nothing else of this file."""
        asked = {
            **dict.fromkeys(Question.model_fields, True),
            "job": set(JobSettings.model_fields),
            SERVER: set(Outcome.model_fields),
            "clients": {"__all__": set(Member.model_fields)},
        }
        return Question.model_validate(self.model_dump(include=asked, exclude_unset=True))  # type: ignore[arg-type]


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
