"""Defences: the server's for its labels, and a client's for its columns."""

from pydantic import Field

from colonnade_common.config.base import Settings

USUAL_DELTA = 1e-5
MAX_EPSILON = 20  # of randomised response


class LabelPrivacy(Settings):
    """The server's defences."""

    label_epsilon: float | None = Field(
        None,
        ge=0.01,
        le=MAX_EPSILON,
        description="Train on labels changed by randomised response, with this ε for each row. "
        "Each row is drawn once and keeps its draw in later jobs. Lower is more private. Not for regression.",
    )


class ColumnPrivacy(Settings):
    """A client's defences."""

    code_epsilon: float | None = Field(
        None,
        ge=0.01,
        le=1000,
        description="Frozen split network: clip each row's code and add Gaussian noise, "
        "with this ε for each row in each job. Lower is more private.",
    )
    code_delta: float = Field(USUAL_DELTA, ge=1e-12, le=0.01, description="The δ that goes with `code_epsilon`.")
    bin_epsilon: float | None = Field(
        None,
        ge=0.01,
        le=MAX_EPSILON,
        description="Trees: change each cell's bin by randomised response with this ε. "
        "A row's ε is this times its prepared columns.",
    )
