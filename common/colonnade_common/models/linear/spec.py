"""What a linear model opens."""

from typing import TYPE_CHECKING

from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.spec import ALWAYS, UNIT, Spec
from colonnade_common.shares.disclosure import Opening

if TYPE_CHECKING:
    from colonnade_common.models.protocol import Model

COEFFICIENTS = Opening("coefficients", "owner", "the coefficients of its own columns")
ERRORS = Opening("standard errors", "owner", "with l2 = 0, their standard errors and the degrees of freedom")


def _load() -> "Model":
    from colonnade_common.models.linear import model

    return model


LINEAR = Spec(
    name="linear",
    folder="linear",
    load=_load,
    title="Linear model",
    plural="Linear models",
    step="Iteration",
    settings=LinearSettings,
    opens=(*ALWAYS, COEFFICIENTS, ERRORS, UNIT),
    takes_survival=True,
    stops_early=False,
)
