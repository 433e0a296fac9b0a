"""Settings of linear models."""

from pydantic import Field, model_validator

from colonnade_common.config.analysis import Formula, Missing
from colonnade_common.models.spec import ModelSettings

_ITERATION_DECISIONS = 240  # its inner steps, its halvings, and a few tests


class LinearSettings(ModelSettings):
    l2: float = Field(1.0, ge=0, description="The penalty: 1 / C in scikit-learn's terms, on standardised columns.")
    terms: Formula | None = Field(
        None,
        description='The terms, such as `["age", "lab.hdl", "log(lab.crp)", "lab.hdl:diabetes"]`. By default each '
        "column of each party is one. With terms, `l2` is 0 unless it is set.",
    )
    missing: Missing | None = Field(
        None,
        description="Fit the complete rows alone, mark missing cells by a further term, or give them the mean. "
        "The mean is the default, but with `l2 = 0` only while no term lacks over 5% of its cells.",
    )
    robust: bool | None = Field(
        None, description="Give robust standard errors, as weights, `job.group` and repeated IDs always do."
    )
    tolerance: float = Field(
        1e-5,
        gt=0,
        lt=1,
        description="Stop after a Newton step this short: the root mean square of its change in the logits, weighted "
        "by the loss's curvature. In regression the unit is about the label's deviation. The floor is 4e-6.",
    )
    max_iterations: int = Field(50, ge=1, le=100_000, description="Stop here, with a warning, short of the optimum.")
    accept_label_exposure: bool = Field(
        False,
        description="Lift the server's limit on bits, so that the clients' coefficients may give the labels away.",
    )

    @model_validator(mode="before")
    @classmethod
    def _terms_ask_for_effects(cls, given: object) -> object:
        return {"l2": 0, **given} if isinstance(given, dict) and given.get("terms") else given

    @property
    def has_effects(self) -> bool:
        return not self.l2

    @property
    def formula(self) -> list[str] | None:
        return self.terms

    @property
    def filling(self) -> Missing | None:
        return self.missing

    @property
    def exposes_labels(self) -> bool:
        return self.accept_label_exposure

    @property
    def most_steps(self) -> int:
        return self.max_iterations

    def most_decisions(self, *, patient: bool) -> int:
        return (self.max_iterations + 1) * _ITERATION_DECISIONS
