"""What a linear model opens."""

from typing import TYPE_CHECKING

from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.spec import ALWAYS, UNIT, WITHHELD, Spec
from colonnade_common.numeric.grids import Digits, Steps
from colonnade_common.shares.disclosure import Opening

if TYPE_CHECKING:
    from colonnade_common.models.protocol import Model

COEFFICIENTS = Opening("coefficients", "owner", "the coefficients of its own columns", Digits(most=2.0**14))
LARGE_COEFFICIENTS = COEFFICIENTS.on(Digits(most=2.0**24))
ERRORS = Opening(
    "standard errors",
    "owner",
    "with l2 = 0, their standard errors and the degrees of freedom",
    Steps(-31, 32, per_unit=512),  # of a variance's logarithm
)
# Steps of 1/128 up to 8,192, and six digits beyond. See `open_estimates` for the unit.
EFFECTS = Opening("effects", "owner", "with l2 = 0, their effects", Digits(most=2.0**27, octaves=15, significant=20))
# Least squares can fit so closely that an effect is millions of them.
EXACT_EFFECTS = EFFECTS.on(Digits(most=2.0**34, octaves=15, significant=27))
TERMS = Opening(
    "term tests",
    "owner",
    "with l2 = 0, the tests of its own terms, and how many cells each lacks unless few do",
    Steps(-31, 32, per_unit=512),  # of a statistic's logarithm
)
FIT = Opening(
    "model fit",
    "server",
    "the log-likelihood, how many rows a condition or complete cases leave, and any baseline survival",
    Digits(most=2.0**30, octaves=24, significant=21),
)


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
    opens=(*ALWAYS, COEFFICIENTS, ERRORS, EFFECTS, TERMS, FIT, WITHHELD, UNIT),
    takes_survival=True,
    takes_conditions=True,
    stops_early=False,
)
