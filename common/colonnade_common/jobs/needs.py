"""Which extras a party's share of a job needs, known before any data is read."""

from colonnade_common.config.encoders import DdsaeSettings
from colonnade_common.config.encoding import Encoding
from colonnade_common.config.signal import SignalSettings
from colonnade_common.config.steps import AutoencoderSettings
from colonnade_common.extras import Extra
from colonnade_common.models.spec import Spec
from colonnade_common.open.registry import OpenProtocol


def needed_extras(
    encoding: Encoding, spec: Spec, protocol: OpenProtocol | None, signal: SignalSettings | None = None
) -> dict[Extra, str]:
    """Return each extra with one thing that needs it."""
    needs: dict[Extra, str] = {}
    if protocol and protocol.in_torch:
        needs["torch"] = "an open split network"
    elif isinstance(encoding.encoder, DdsaeSettings) and (signal or spec.uses_encoders):
        needs["torch"] = "the DDSAE"
    elif any(isinstance(step, AutoencoderSettings) for step in encoding.prepare):
        needs["torch"] = "the autoencoder step"
    if signal and signal.folder:
        needs["signals"] = "reading WFDB records"
    return needs
