"""With this folder on PYTHONPATH, every party's trees also open the training rows' margins and errors."""

from colonnade_common.models.trees import boosting
from colonnade_common.models.trees.spec import TREES
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.grid import Unrounded

MARGINS = Opening("margins", "server", "margins", Unrounded())
ERRORS = Opening("errors", "client", "errors", Unrounded())
object.__setattr__(TREES, "opens", (*TREES.opens, MARGINS, ERRORS))
judge = boosting.judge


async def leaky_judge(task, margins, *arguments):
    outcome = await judge(task, margins, *arguments)
    await margins.engine.open(margins, to="server", what=MARGINS)
    await margins.engine.open(outcome.errors, to="lab", what=ERRORS)
    return outcome


boosting.judge = leaky_judge
