"""The rule for a client's own statistics. On a wide table, or with a rare class, they can give the labels away."""

from collections.abc import Mapping

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.job import Task

_ROWS_PER_COLUMN = 10


def most_columns(task: Task, labels: Floats) -> tuple[int, str]:
    """Return the most columns with which a client is shown its own statistics, and why."""
    most = len(labels) // _ROWS_PER_COLUMN
    if task != "regression":
        sizes = np.concatenate([(labels > 0.5).sum(axis=0), (labels <= 0.5).sum(axis=0)])
        if (rarest := int(sizes[sizes > 0].min())) <= most:
            return rarest - 1, f"fewer than the {rarest:,} training rows of the rarest class"
    return most, f"a tenth of the {len(labels):,} training rows"


def too_wide(task: Task, labels: Floats, columns: Mapping[str, int]) -> tuple[list[str], str]:
    """Return the clients that break the rule, and a clause that says how."""
    most, reason = most_columns(task, labels)
    wide = {name: count for name, count in columns.items() if count > most}
    found = " and ".join(f"{name} has {count:,}" for name, count in wide.items())
    return list(wide), f"the limit is {most:,} columns, {reason}, and {found}"
