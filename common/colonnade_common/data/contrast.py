"""An effect, as a party asks a linear model for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of coefficients. A category's is against its column's `reference`."""

    name: str
    weights: dict[int, float]
    reference: str | None = None
