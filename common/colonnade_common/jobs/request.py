"""What the server asks of one client. It travels as JSON, and the client checks it like a config file."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from colonnade_common.config.analysis import Asked
from colonnade_common.config.encoding import Encoding
from colonnade_common.config.links import MAX_CLIENTS
from colonnade_common.jobs.parties import PINNABLE
from colonnade_common.jobs.settings import MAX_FOLDS, MAX_REPEATS, Protection
from colonnade_common.models import SPECS, ModelName
from colonnade_common.models.spec import MAX_REASONS, REASONS, ModelSettings, Spec
from colonnade_common.open import registry
from colonnade_common.open.registry import ColumnDefences, OpenProtocol
from colonnade_common.programs.select import spec as selection
from colonnade_common.programs.statistics import STATISTICS, StatisticName
from colonnade_common.shares.disclosure import Opening
from colonnade_common.tasks.spec import EVALUATING


class Request(Encoding):
    kind: Literal["train", "predict", "serve", "evaluate"] | StatisticName
    model: ModelName
    protection: Protection = "sealed"
    settings: dict[str, Any] = Field({})  # the model's, in training
    purpose: str = Field("", max_length=500)
    judged: str = Field("", pattern=r"^([0-9a-f]{32})?$")  # the job that trained the model to evaluate
    asked: Asked = Asked()  # of its columns
    marked: bool = False  # the fit takes marks on its rows
    select: bool = False
    frozen: bool = False
    relay: str | None = Field(None, max_length=100)
    optional: bool = False
    rehearsals: int = Field(0, ge=0, le=MAX_FOLDS * MAX_REPEATS + MAX_CLIENTS)  # fits that open no row's score
    folds: int = Field(0, ge=0, le=MAX_FOLDS * MAX_REPEATS)  # the first of those
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)  # of the folds
    patient: bool = False  # a fit may stop early
    exposes_labels: bool = False
    reasons: int = Field(0, ge=0, le=MAX_REASONS)
    privacy: ColumnDefences = ColumnDefences()
    # The pinnable settings that the server's file leaves at their defaults. For these a site's pin simply applies.
    unset: list[str] = Field([], max_length=len(PINNABLE))

    @model_validator(mode="after")
    def _suits_its_model(self) -> Self:
        registry.table_of(self.model).model_validate(self.settings)
        if bool(self.judged) != (self.kind == "evaluate"):
            raise ValueError("only an evaluation names a model to judge")
        if self.protection == "open" and not self.protocol:
            raise ValueError("this model has no such open protocol")
        return self

    @property
    def spec(self) -> Spec:
        return SPECS[self.model]

    @property
    def protocol(self) -> OpenProtocol | None:
        """None, in a sealed job."""
        return registry.protocol_for(self.model, frozen=self.frozen, protection=self.protection)

    @property
    def warning(self) -> str | None:
        return registry.warning(self.openings) if self.protocol else None

    @property
    def scores(self) -> bool:
        return self.kind in ("predict", "serve")

    @property
    def is_statistic(self) -> bool:
        return self.kind in STATISTICS

    @property
    def has_design(self) -> bool:
        """Whether a model gets terms that are made from the columns."""
        return self.asked.terms is not None or self.model_settings.filling == "indicator"

    @property
    def holds_all_rows(self) -> bool:
        return self.relay is None and not self.optional

    @property
    def model_settings(self) -> ModelSettings:
        return registry.table_of(self.model).model_validate(self.settings)

    @property
    def openings(self) -> tuple[Opening, ...]:
        """All that the job may open."""
        own = (self.protocol or self.spec).opens
        if statistic := STATISTICS.get(self.kind):
            return statistic.opens
        if self.judged:
            return EVALUATING
        if self.kind != "train":
            own = (*(opening for opening in own if opening.in_scoring), *[REASONS] * bool(self.reasons))
        return tuple(dict.fromkeys((*own, *(selection.OPENS if self.select else ()))))
