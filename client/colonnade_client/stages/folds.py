"""Judging the folds, and comparing models. This client puts in its shares of their margins, and is shown nothing."""

from collections.abc import Sequence

from colonnade_client.attempt import Attempt
from colonnade_common.arrays import Array
from colonnade_common.jobs.request import Request


async def judge_folds(attempt: Attempt, request: Request, held_out: Sequence[Array | None]) -> None:
    from colonnade_client.stages import programs
    from colonnade_common.programs.folds import Folds

    plan = await programs.receive_plan(attempt, Folds, width=0, expected={"repeats": request.repeats})
    try:
        words = plan.words(held_out)
    except ValueError:
        raise attempt.link.violation("a plan for other folds than those that were fitted") from None
    await programs.run(attempt, plan, None, words=words)


async def compare(attempt: Attempt, final: Array | None, rehearsed: Sequence[Array | None]) -> None:
    """`rehearsed` has this client's shares from the fits that other clients sat out."""
    from colonnade_client.stages import programs
    from colonnade_common.programs.compare import Compare

    plan, own = await programs.receive_plan(attempt, Compare, width=0, expected={}), iter(rehearsed)
    try:
        words = plan.words([final, *(None if attempt.site.name in out else next(own, None) for out in plan.without)])
    except ValueError:
        raise attempt.link.violation("a plan for other models than those that were fitted") from None
    await programs.run(attempt, plan, None, words=words)
