"""What selection opens."""

from colonnade_common.models.spec import STOP
from colonnade_common.numeric.grids import Digits
from colonnade_common.programs.select.settings import MAX_SURVIVORS
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.grid import BIT, Whole

COLUMN_COUNTS = Opening(
    "column counts", "everyone", "how many columns each party has at each stage of selection", Whole(0, 1 << 20)
)
KEPT = Opening("kept columns", "owner", "which of its own columns stay at each stage of selection", BIT)
F_STATISTICS = Opening(
    "F statistics",
    "owner",
    "the F statistics of its own columns",
    Digits(most=2.0**30, octaves=63, significant=11, signed=False),
)

MOST_DECISIONS = MAX_SURVIVORS  # one for each column that could be dropped
OPENS = (STOP, COLUMN_COUNTS, KEPT, F_STATISTICS)
