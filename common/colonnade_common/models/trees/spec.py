"""What boosted trees open."""

from colonnade_common.models.spec import ALWAYS, UNIT, Spec
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.shares.disclosure import Opening

PARTY_GAINS = Opening("party gains", "server", "each party's total gain")
COLUMN_GAINS = Opening("column gains", "owner", "the total gain of each of its own columns")

TREES = Spec(
    name="trees",
    folder="trees",
    title="Boosted trees",
    plural="Trees",
    step="Round",
    settings=TreesSettings,
    opens=(*ALWAYS, PARTY_GAINS, COLUMN_GAINS, UNIT),
    raw_columns=True,
)
