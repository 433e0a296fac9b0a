"""What the clients add to the AUC, with intervals that allow for all models being tested on the same rows."""

from collections.abc import Mapping
from typing import Any

from colonnade_common.arrays import Array
from colonnade_common.config.links import SERVER
from colonnade_common.programs.compare import Compare
from colonnade_common.tasks.spec import ADDED
from colonnade_server.attempt import Attempt
from colonnade_server.stages import programs
from colonnade_server.stages.fit import Fitted

Clients = tuple[str, ...]


def is_comparable(fitted: Fitted) -> bool:
    training, evaluation = fitted.training, fitted.trained.evaluation
    has_auc = (evaluation.metrics("test") or {}).get("auc") is not None
    return has_auc and training.division.task.has_threshold and not training.config.protocol


async def added(attempt: Attempt, fitted: Fitted, without: Mapping[Clients, Array | None]) -> dict[Clients, Any]:
    """`without` has the server's shares of the test margins of the models that some clients sat out."""
    nothing, held_out = dict.fromkeys([SERVER, *attempt.links], 0), fitted.trained.evaluation.held_out
    assert held_out and attempt.budget
    kept, truth = held_out
    shapes: dict[str, Any] = {"groups": [[party] for party in nothing], "columns": nothing, "widths": nothing}
    plan = attempt.budget.afford(Compare(**shapes, test=len(kept), without=list(map(list, without))))
    if not plan.keeps(ADDED):
        attempt.budget.note(plan.left_out)
        return {}
    await attempt.enter("baseline")
    words = plan.words([kept, *without.values()])
    found = await programs.run(attempt, plan, {SERVER: None}, truth, words=words, scratch=fitted.training.folder)
    assert found is not None
    return {
        clients: {"auc": found.metrics[key], "interval": found.intervals[key]}
        for clients, key in zip(without, found.metrics, strict=True)
    }
