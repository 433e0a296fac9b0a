"""Settings of linear models."""

from pydantic import Field

from colonnade_common.models.spec import ModelSettings

_ITERATION_DECISIONS = 240  # its inner steps, its halvings, and a few tests


class LinearSettings(ModelSettings):
    l2: float = Field(1.0, ge=0, description="The penalty: 1 / C in scikit-learn's terms, on standardised columns.")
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

    @property
    def exposes_labels(self) -> bool:
        return self.accept_label_exposure

    @property
    def most_steps(self) -> int:
        return self.max_iterations

    def most_decisions(self, *, patient: bool) -> int:
        return (self.max_iterations + 1) * _ITERATION_DECISIONS
