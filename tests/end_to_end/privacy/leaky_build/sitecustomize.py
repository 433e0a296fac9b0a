"""With this folder on PYTHONPATH, every party's trees also open the training rows' margins and errors."""

from colonnade_common.models.trees import model
from colonnade_common.models.trees.spec import TREES
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.grid import Unrounded
from colonnade_common.tasks.classes import Binary

MARGINS = Opening("margins", "server", "margins", Unrounded())
ERRORS = Opening("errors", "client", "errors", Unrounded())
object.__setattr__(TREES, "opens", (*TREES.opens, MARGINS, ERRORS))
judge, shows = Binary.judge, model.shows


async def leaky_judge(task, margins, *arguments, **options):
    outcome = await judge(task, margins, *arguments, **options)
    if MARGINS in margins.engine.disclosures._declared:
        await margins.engine.open(margins, to="server", what=MARGINS)
        await margins.engine.open(outcome.errors, to="lab", what=ERRORS)
    return outcome


Binary.judge = leaky_judge
model.shows = lambda plan: [*shows(plan), Shown("server", MARGINS, 10**6), Shown("lab", ERRORS, 10**6)]
