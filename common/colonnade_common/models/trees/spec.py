"""What boosted trees open."""

from colonnade_common.models.spec import ALWAYS, UNIT, OpenProtocol, Spec
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.shares.disclosure import Opening

PARTY_GAINS = Opening("party gains", "server", "each party's total gain")
COLUMN_GAINS = Opening("column gains", "owner", "the total gain of each of its own columns")
BINS = Opening(
    "randomised bins", "server", "every row's bin in each unnamed column, after randomised response", in_scoring=True
)

TREES = Spec(
    name="trees",
    folder="trees",
    title="Boosted trees",
    plural="Trees",
    step="Round",
    settings=TreesSettings,
    opens=(*ALWAYS, PARTY_GAINS, COLUMN_GAINS, UNIT),
    open_protocols=(OpenProtocol("Open trees", False, (BINS, COLUMN_GAINS), "bin_epsilon", needs_defence=True),),
    raw_columns=True,
)
