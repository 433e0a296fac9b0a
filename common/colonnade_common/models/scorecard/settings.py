"""Settings of scorecards."""

from decimal import Decimal

from pydantic import Field

from colonnade_common.config.constraints import FINE_BINS
from colonnade_common.models.spec import ModelSettings

MOST_FITS, MOST_ITERATIONS = 6, 25
_ITERATION_DECISIONS = 32  # its halvings, and a few tests


class ScorecardSettings(ModelSettings):
    bins: int = Field(8, ge=2, le=FINE_BINS, description="The most bins for a column. Missing cells get one more.")
    min_bin_share: float = Field(
        0.02, ge=0, le=0.5, description="The least share of the training rows in a bin, but for that of missing cells."
    )
    monotone: bool = Field(
        True, description="Whether the bad rate must only rise, or only fall, from each bin of a column to the next."
    )
    base_score: int = Field(600, ge=-100_000, le=100_000, description="The points at `base_odds`.")
    base_odds: float = Field(50, ge=1e-6, le=1e6, description="Good rows for each bad one, at `base_score`.")
    pdo: float = Field(20, ge=10, le=1000, description="The points that double the odds.")

    @property
    def points_scale(self) -> tuple[float, float]:
        # In decimal arithmetic, since every party must get the very same numbers.
        factor = Decimal(self.pdo) / Decimal(2).ln()
        return float(self.base_score - factor * Decimal(self.base_odds).ln()), float(factor)

    @property
    def most_steps(self) -> int:
        return 0

    def most_decisions(self, *, patient: bool) -> int:
        return MOST_FITS * (MOST_ITERATIONS + 1) * _ITERATION_DECISIONS
