"""What a linear model opens."""

from typing import TYPE_CHECKING

from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.spec import ALWAYS, UNIT, Spec
from colonnade_common.numeric.grids import Digits
from colonnade_common.shares.disclosure import Opening

if TYPE_CHECKING:
    from colonnade_common.models.protocol import Model

COEFFICIENTS = Opening("coefficients", "owner", "the coefficients of its own columns", Digits(most=2.0**14))
ERRORS = Opening(
    "standard errors",
    "owner",
    "with l2 = 0, their standard errors and the degrees of freedom",
    Digits(most=2.0**28, octaves=63, signed=False),
)
# In standard errors: steps of 1/128 up to 8,192 of them, and six digits beyond.
EFFECTS = Opening("effects", "owner", "with l2 = 0, their effects", Digits(most=2.0**27, octaves=15, significant=20))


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
    opens=(*ALWAYS, COEFFICIENTS, ERRORS, EFFECTS, UNIT),
    takes_survival=True,
    stops_early=False,
)
