"""What the split network opens."""

from typing import TYPE_CHECKING

from colonnade_common.models.network.settings import SplitnnSettings
from colonnade_common.models.spec import ALWAYS, Spec

if TYPE_CHECKING:
    from colonnade_common.models.protocol import Model


def _load() -> "Model":
    from colonnade_common.models.network import model

    return model


NETWORK = Spec(
    name="splitnn",
    folder="network",
    load=_load,
    title="Split network",
    plural="Split networks",
    step="Epoch",
    settings=SplitnnSettings,
    opens=ALWAYS,
    uses_encoders=True,
    takes_relay_groups=True,
)
