"""What boosted trees open."""

from typing import TYPE_CHECKING

from colonnade_common.models.spec import ALWAYS, UNIT, Spec
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.numeric.grids import SIZE
from colonnade_common.shares.disclosure import Opening

if TYPE_CHECKING:
    from colonnade_common.models.protocol import Model

PARTY_GAINS = Opening("party gains", "server", "each party's total gain", SIZE)
COLUMN_GAINS = Opening("column gains", "owner", "the total gain of each of its own columns", SIZE)


def _load() -> "Model":
    from colonnade_common.models.trees import model

    return model


TREES = Spec(
    name="trees",
    folder="trees",
    load=_load,
    title="Boosted trees",
    plural="Trees",
    step="Round",
    settings=TreesSettings,
    opens=(*ALWAYS, PARTY_GAINS, COLUMN_GAINS, UNIT),
    raw_columns=True,
    takes_constraints=True,
)
