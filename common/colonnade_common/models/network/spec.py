"""What the split network opens."""

from colonnade_common.models.network.settings import SplitnnSettings
from colonnade_common.models.spec import ALWAYS, OpenProtocol, Spec
from colonnade_common.shares.disclosure import Opening

EMBEDDINGS = Opening(
    "embeddings",
    "server",
    "an embedding of every row, from which it can rebuild nearly all of a client's columns",
    in_scoring=True,
)
GRADIENTS = Opening("gradients", "client", "a gradient for every training row, which gives it nearly all of the labels")
CODES = Opening(
    "codes", "server", "a code for every row, from which it can rebuild much of a client's columns", in_scoring=True
)

NETWORK = Spec(
    name="splitnn",
    folder="network",
    title="Split network",
    plural="Split networks",
    step="Epoch",
    settings=SplitnnSettings,
    opens=ALWAYS,
    open_protocols=(
        OpenProtocol("Open split networks", False, (EMBEDDINGS, GRADIENTS), "decorrelation"),
        OpenProtocol("Open, frozen split networks", True, (CODES,), "code_epsilon"),
    ),
    uses_encoders=True,
    takes_relay_groups=True,
)
