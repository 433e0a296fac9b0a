"""The rule for a party's own statistics, which on a wide table can be solved for each training row's residual.

To a client that gives the labels away, and to the server the training rows' scores.
"""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.models.spec import ROWS_PER_COLUMN
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.tasks.task import Task

_DOMINANT_SHARE = 0.95  # of a quantity's variance


def most_columns(task: Task, labels: Floats, varies: Mask | None = None) -> tuple[int, str]:
    """Return the most columns with which clients are shown their own statistics, and why.

    If `labels` are only some of the rows, `varies` marks the outputs that vary among them all.
    """
    most = len(labels) // ROWS_PER_COLUMN
    if not len(labels):
        return 0, "since an optional client holds no training row with a weight"
    if task.labels_are == "numbers":
        squares = np.sort(np.square(labels - labels.mean()), axis=None)
        if most and squares[1 - RARE_ROWS :].sum() > _DOMINANT_SHARE * squares.sum():
            return 0, f"since fewer than {RARE_ROWS} training rows make up nearly all of the label's variance"
    else:
        if varies is not None and (varies & (np.ptp(labels, axis=0) == 0)).any():
            return 0, "since some class has no training row with a weight, or none at an optional client"
        sizes = np.concatenate([(labels > 0.5).sum(axis=0), (labels <= 0.5).sum(axis=0)])
        if (rarest := int(sizes[sizes > 0].min())) <= most:
            return rarest - 1, f"fewer than the {rarest:,} training rows of the rarest class"
    return most, f"a tenth of the {len(labels):,} training rows"


def too_wide(
    task: Task, labels: Floats, columns: Mapping[str, int], *, varies: Mask | None = None
) -> tuple[list[str], str]:
    """Return the clients that break the rule, and a clause that says how.

    Clients may pool what they see, so the limit is on their columns together, and the narrowest come first.
    """
    most, reason = most_columns(task, labels, varies)
    names = sorted(columns, key=columns.__getitem__)
    wide = [
        name for name, total in zip(names, accumulate(map(columns.__getitem__, names)), strict=True) if total > most
    ]
    found = " and ".join(f"{name} has {count:,}" for name, count in columns.items())
    return (
        wide,
        f"the limit{' for all clients together' * (len(columns) > 1)} is {most:,} columns, {reason}, and {found}",
    )


def is_server_too_wide(columns: int, rows: int) -> bool:
    return columns > rows // ROWS_PER_COLUMN
