"""Failures that the server's analysts may read in full."""

from colonnade_common.errors import ConfigError


class ToldError(ConfigError):
    """Its message quotes no path, no rare cell and no column that is kept from analysts."""
