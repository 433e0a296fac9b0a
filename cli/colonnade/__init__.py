"""Vertical federated learning: train one model on columns that different organisations hold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from colonnade.api import evaluate, predict, run
    from colonnade.runs import Run, load_run
    from colonnade.sites import Server
    from colonnade.standing.connection import Connection, connect
    from colonnade.trial import Trial
    from colonnade_common.data.steps import Autoencoder, CorrelationFilter, EntropyFilter, MiFilter, Pca
    from colonnade_common.errors import ColonnadeError, ConfigError, DataError, PeerError, PolicyError

__all__ = [
    "Autoencoder",
    "ColonnadeError",
    "ConfigError",
    "Connection",
    "CorrelationFilter",
    "DataError",
    "EntropyFilter",
    "MiFilter",
    "Pca",
    "PeerError",
    "PolicyError",
    "Run",
    "Server",
    "Trial",
    "connect",
    "evaluate",
    "load_run",
    "predict",
    "run",
]

_HOMES = {
    "colonnade.api": ("evaluate", "predict", "run"),
    "colonnade.runs": ("Run", "load_run"),
    "colonnade.sites": ("Server",),
    "colonnade.standing.connection": ("Connection", "connect"),
    "colonnade.trial": ("Trial",),
    "colonnade_common.errors": ("ColonnadeError", "ConfigError", "DataError", "PeerError", "PolicyError"),
    "colonnade_common.data.steps": ("Autoencoder", "CorrelationFilter", "EntropyFilter", "MiFilter", "Pca"),
}


def __getattr__(name: str) -> Any:
    # On demand, so that `colonnade --help` and the helper load none of it.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
