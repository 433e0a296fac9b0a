"""How a model does on the rows that its optional clients hold, and on those that they lack."""

import logging
from typing import Any

from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_server.training import Trained, Training

log = logging.getLogger(__name__)


def presence(training: Training, trained: Trained) -> dict[str, Any]:
    """Return the summary's entry "optional"."""
    division = training.division
    held = {name: division.order.supplied[name] for name in training.config.optional_clients}
    dated = training.attempt.every if training.attempt else {}  # those also lack people until their first event
    for name in (name for name, rows in held.items() if (~rows.train).sum() < RARE_ROWS and name not in dated):
        log.warning("%s holds nearly all of the training rows, so the model cannot learn what its absence means.", name)
    return {
        "held": {name: sum(int(part.sum()) for part in rows) for name, rows in held.items()},
        **{
            status: {
                "rows": int(rows.sum()),
                "test": trained.evaluation.metrics(status) if rows.any() else None,
            }
            for status, rows in {"ok": ~training.partial, "partial": training.partial}.items()
        },
    }
