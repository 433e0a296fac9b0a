"""What judging a model opens."""

from colonnade_common.numeric.grids import SHARE, Steps
from colonnade_common.shares.disclosure import Opening

MOST_STEPS, LEAST_STEP_ROWS = 20, 10

METRICS = Opening("metrics", "server", "the metrics of held-out rows, and their standard errors", SHARE)
THRESHOLD = Opening("threshold", "server", "the threshold that a rule chooses", Steps(-31, 31, per_unit=1 << 14))
CURVES = Opening(
    "curves",
    "server",
    f"the report's curves, in at most {MOST_STEPS} steps of at least {LEAST_STEP_ROWS} rows, and the confusion matrix",
    SHARE,
)
RELIANCE = Opening("reliance", "server", "the metrics with each client's inputs blank", SHARE)

ADDED = Opening(
    "added AUC", "server", "the AUC that the clients add, and its standard error", Steps(-1, 1, per_unit=4000)
)
JUDGING = (METRICS, THRESHOLD, CURVES, RELIANCE, ADDED)
GROUPS = Opening(
    "groups", "server", "for each group of a client's column, its size, errors and mean score, but no small cell", SHARE
)
EVALUATING = (METRICS, CURVES, GROUPS)
