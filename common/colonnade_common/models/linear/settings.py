"""Settings of linear models."""

from pydantic import Field

from colonnade_common.config.base import Settings


class LinearSettings(Settings):
    l2: float = Field(1.0, ge=0, description="The penalty: 1 / C in scikit-learn's terms, on standardised columns.")
    tolerance: float = Field(
        1e-6,
        gt=0,
        lt=1,
        description="Stop once three steps in a row move no training row's logit by more than this. "
        "In regression the unit is the label's standard deviation.",
    )
    max_iterations: int = Field(1000, ge=1, le=100_000, description="Stop here, with a warning, short of the optimum.")
    accept_label_exposure: bool = Field(
        False,
        description="Train even though a client has more than a tenth as many columns as there are training rows, "
        "so that its gradient can give the labels away.",
    )
