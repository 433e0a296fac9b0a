"""What the server asks of the federation. It holds no path, secret or address, so any party may be shown it."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field, field_validator, model_validator

from colonnade_common.config.analysis import Analysis
from colonnade_common.config.base import Settings
from colonnade_common.config.links import HELPER, MAX_CLIENTS, SERVER, is_party_name
from colonnade_common.config.owners import Owner
from colonnade_common.errors import ConfigError
from colonnade_common.jobs.parties import PINNABLE, Member, Outcome
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.settings import JobSettings, Protection
from colonnade_common.jobs.study import StudySettings
from colonnade_common.models import SPECS
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.scorecard.settings import ScorecardSettings
from colonnade_common.models.spec import ModelSettings, Spec
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.open.registry import LabelDefences, NetworkSettings, OpenProtocol, protocol_for
from colonnade_common.programs.select.settings import SelectSettings


class Question(Settings):
    job: JobSettings = JobSettings()
    select: Annotated[SelectSettings | None, Owner.SERVER] = Field(
        None, description="Secure feature selection before any model, if present."
    )
    splitnn: Annotated[NetworkSettings, Owner.SERVER] = Field(NetworkSettings(), description="The split network.")
    linear: Annotated[LinearSettings, Owner.SERVER] = Field(LinearSettings(), description="Linear models.")
    trees: Annotated[TreesSettings, Owner.SERVER] = Field(TreesSettings(), description="Boosted trees.")
    scorecard: Annotated[ScorecardSettings, Owner.SERVER] = Field(ScorecardSettings(), description="Scorecards.")
    privacy: Annotated[LabelDefences, Owner.SERVER] = Field(
        LabelDefences(), description="Defences for the server's labels."
    )
    study: Annotated[StudySettings, Owner.SERVER] = Field(
        StudySettings(), description="What the sites are asked to approve. The first job proposes it."
    )
    server: Outcome = Outcome()
    clients: Mapping[str, Member] = Field({}, max_length=MAX_CLIENTS)

    @field_validator("clients")
    @classmethod
    def _names_are_usable(cls, clients: Mapping[str, Member]) -> Mapping[str, Member]:
        for name in clients:
            if not is_party_name(name) or name.lower() in (SERVER, HELPER):
                raise ValueError(
                    f'"{name}" cannot name a client; use up to 40 letters, digits, - and _, '
                    'starting with a letter, and neither "server" nor "helper"'
                )
        return clients

    @model_validator(mode="before")
    @classmethod
    def _complete_cases_replace_the_test(cls, given: object) -> object:
        if not (isinstance(given, dict) and isinstance(job := given.get("job"), dict)):
            return given
        own = given.get(str(job.get("model")))
        is_complete = isinstance(own, dict) and own.get("missing") == "complete"
        return {**given, "job": {"test_fraction": 0, **job}} if is_complete else given

    @property
    def analysis(self) -> Analysis:
        try:
            return Analysis.of(self.model_settings.formula, self.job.where, self.job.by, self.clients)
        except ValueError as fault:
            raise ConfigError(f"{fault}.") from None

    @property
    def chooses_rows(self) -> bool:
        return bool(self.job.where) or self.model_settings.filling == "complete"

    @property
    def has_design(self) -> bool:
        return bool(self.model_settings.formula) or self.model_settings.filling == "indicator"

    @property
    def is_marked(self) -> bool:
        """Whether a fit takes marks on each party's rows."""
        return bool(self.model_settings.has_effects or self.chooses_rows or self.has_design or self.server.times)

    @property
    def spec(self) -> Spec:
        return SPECS[self.job.model]

    @property
    def model_settings(self) -> ModelSettings:
        settings: ModelSettings = getattr(self, self.job.model)
        return settings

    @property
    def protocol(self) -> OpenProtocol | None:
        """A job that asks to be open is still sealed if its model has no open protocol for it."""
        found = protocol_for(self.job.model, frozen=self.model_settings.is_frozen, protection=self.job.protection)
        if found and found.needs_defence and not all(getattr(c.privacy, found.defence) for c in self.clients.values()):
            return None
        return found

    @property
    def protection(self) -> Protection:
        return "open" if self.protocol else "sealed"

    @property
    def exposes_labels(self) -> bool:
        """Whether the server lifts its limit on bits."""
        return self.model_settings.exposes_labels or bool(self.select and self.select.accept_label_exposure)

    @property
    def optional_clients(self) -> list[str]:
        return [name for name, client in self.clients.items() if client.optional]

    def groups(self) -> list[list[str]]:
        """Return the clients that feed each input of the model: a relay group's members, or one client."""
        groups: dict[tuple[bool, str], list[str]] = {}
        for name, client in self.clients.items():
            groups.setdefault((client.relay is None, client.relay or name), []).append(name)
        return list(groups.values())

    def group_name(self, group: Sequence[str]) -> str:
        return self.clients[group[0]].relay or group[0] if len(group) > 1 else group[0]

    def request(self, name: str) -> Request:
        """Return what training asks of one client."""
        client, job = self.clients[name], self.job
        return Request.model_validate(
            {
                "kind": "train",
                "model": job.model,
                "protection": self.protection,
                "settings": self.model_settings.public(),
                "purpose": job.purpose,
                "asked": self.analysis.asked(name),
                "marked": self.is_marked,
                "select": self.select is not None,
                "frozen": self.model_settings.is_frozen,
                "relay": None if [name] in self.groups() else client.relay,
                "optional": client.optional,
                "rehearsals": (job.folds or 0) * job.repeats + job.contributions * (len(self.groups()) - 1),
                "folds": (job.folds or 0) * job.repeats,
                "patient": job.patience is not None,
                "repeats": job.repeats if job.folds else 1,
                "exposes_labels": self.exposes_labels,
                "unset": [key for key in PINNABLE if key not in client.model_fields_set],
                **client.model_dump(include=set(PINNABLE)),
            }
        )
