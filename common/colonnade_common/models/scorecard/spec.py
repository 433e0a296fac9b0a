"""What a scorecard opens."""

from typing import TYPE_CHECKING

from colonnade_common.models.scorecard.settings import ScorecardSettings
from colonnade_common.models.spec import ALWAYS, Spec
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.grid import Whole

if TYPE_CHECKING:
    from colonnade_common.models.protocol import Model

BASE_REACH = 2**19 - 1

CARD = Opening(
    "scorecard",
    "owner",
    "the merged bins of its own columns, with their points and how many rows of each class they hold",
    Whole(0, 1),
)
BASE_POINTS = Opening("base points", "server", "the points that every row starts with", Whole(-BASE_REACH, BASE_REACH))


def _load() -> "Model":
    from colonnade_common.models.scorecard import model

    return model


SCORECARD = Spec(
    name="scorecard",
    folder="scorecard",
    load=_load,
    title="Scorecard",
    plural="Scorecards",
    step="Iteration",
    settings=ScorecardSettings,
    opens=(*ALWAYS, CARD, BASE_POINTS),
    raw_columns=True,
    takes_constraints=True,
    gives_points=True,
    stops_early=False,
)
