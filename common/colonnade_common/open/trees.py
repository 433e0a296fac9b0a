"""What trees on randomised bins show."""

from colonnade_common.models.trees.spec import COLUMN_GAINS
from colonnade_common.open.protocol import OpenProtocol
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.grid import Unrounded

BINS = Opening(
    "randomised bins",
    "server",
    "every row's bin in each unnamed column, after randomised response",
    Unrounded(8),
    in_scoring=True,
)

RANDOMISED = OpenProtocol("Open trees", "trees", "trees", (BINS, COLUMN_GAINS), "bin_epsilon", needs_defence=True)
