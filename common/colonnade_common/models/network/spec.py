"""What the split network opens."""

from colonnade_common.models.network.settings import SplitnnSettings
from colonnade_common.models.spec import ALWAYS, Spec

NETWORK = Spec(
    name="splitnn",
    folder="network",
    title="Split network",
    plural="Split networks",
    step="Epoch",
    settings=SplitnnSettings,
    opens=ALWAYS,
    uses_encoders=True,
    takes_relay_groups=True,
)
