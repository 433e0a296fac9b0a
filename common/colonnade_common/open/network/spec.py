"""What the open split network shows."""

from colonnade_common.open.protocol import OpenProtocol
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.grid import Unrounded

EMBEDDINGS = Opening(
    "embeddings",
    "server",
    "an embedding of every row, from which it can rebuild nearly all of a client's columns",
    Unrounded(32),
    in_scoring=True,
)
GRADIENTS = Opening(
    "gradients", "client", "a gradient for every training row, which gives it nearly all of the labels", Unrounded(32)
)
CODES = Opening(
    "codes",
    "server",
    "a code for every row, from which it can rebuild much of a client's columns",
    Unrounded(32),
    in_scoring=True,
)


TRAINED = OpenProtocol(
    "Open split networks", "splitnn", "network", (EMBEDDINGS, GRADIENTS), "decorrelation", in_torch=True
)
FROZEN = OpenProtocol(
    "Open, frozen split networks", "splitnn", "network", (CODES,), "code_epsilon", frozen=True, in_torch=True
)
