"""A whole federation on one machine: real processes, sockets and mutual TLS."""

from colonnade.trial.inputs import Config
from colonnade.trial.launcher import Trial

__all__ = ["Config", "Trial"]
