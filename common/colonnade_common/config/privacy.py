"""Defences: the server's for its labels, and a client's for its columns."""

from colonnade_common.config.base import Settings


class LabelPrivacy(Settings):
    """The server's defences."""


class ColumnPrivacy(Settings):
    """A client's defences."""
