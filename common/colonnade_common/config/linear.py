"""Settings of linear models."""

from pydantic import Field

from colonnade_common.config.base import Settings


class LinearSettings(Settings):
    l2: float = Field(1.0, ge=0, description="The penalty: 1 / C in scikit-learn's terms, on standardised columns.")
