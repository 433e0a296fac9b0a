"""What selection opens."""

from colonnade_common.models.spec import STOP
from colonnade_common.shares.disclosure import Opening

COLUMN_COUNTS = Opening("column counts", "everyone", "how many columns each party has at each stage of selection")
KEPT = Opening("kept columns", "owner", "which of its own columns stay at each stage of selection")
F_STATISTICS = Opening("F statistics", "owner", "the F statistics of its own columns")

OPENS = (STOP, COLUMN_COUNTS, KEPT, F_STATISTICS)
