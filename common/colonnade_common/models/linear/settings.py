"""Settings of linear models."""

from pydantic import Field

from colonnade_common.models.spec import ModelSettings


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
        description="Show every party its coefficients, even one with so many columns that they can give away the "
        "labels, or the training rows' scores.",
    )

    @property
    def exposes_labels(self) -> bool:
        return self.accept_label_exposure
