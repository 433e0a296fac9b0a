"""All that code outside the `open` folders knows of the open protocols."""

from collections.abc import Iterable

from colonnade_common.config.links import SERVER
from colonnade_common.models import SPECS
from colonnade_common.models.spec import ModelSettings
from colonnade_common.open.network.spec import FROZEN, TRAINED
from colonnade_common.open.protocol import OpenProtocol
from colonnade_common.open.settings import ColumnDefences, LabelDefences, NetworkSettings, open_keys
from colonnade_common.open.trees import RANDOMISED
from colonnade_common.shares.disclosure import Opening

__all__ = ["ColumnDefences", "LabelDefences", "NetworkSettings", "OpenProtocol", "open_keys"]

PROTOCOLS = (TRAINED, FROZEN, RANDOMISED)
REMEDY = 'set protection = "open" under [job] at the server, and allow_open = true in each client\'s policy'


def protocol_for(model: str, *, frozen: bool, protection: str = "open") -> OpenProtocol | None:
    """Return the open protocol of such a job, if it is open and its model has one."""
    suited = (protocol for protocol in PROTOCOLS if (protocol.model, protocol.frozen) == (model, frozen))
    return next(suited, None) if protection == "open" else None


def table_of(model: str) -> type[ModelSettings]:
    """Return a model's whole table of settings."""
    sealed = SPECS[model].settings
    return NetworkSettings if issubclass(NetworkSettings, sealed) else sealed


def method_module(protocol: OpenProtocol | None, *, sealed: str) -> str:
    """Name the module, within a role, that plays its side. It is imported on demand, since it may need torch."""
    return f"open.{protocol.module}" if protocol else sealed


def warning(openings: Iterable[Opening]) -> str:
    """Return what an open job says at its start, at every party."""
    learners = {SERVER: "The server", "client": "Each client"}
    return " ".join(
        ["This is an open job.", *(f"{learners[o.to]} gets {o.words}." for o in openings if o.to in learners)]
    )
