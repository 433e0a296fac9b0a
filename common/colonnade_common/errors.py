"""Failures that users see. Each has an exit status, and a separate text for peers."""

from collections.abc import Sequence


class ColonnadeError(Exception):
    """A failure whose message names the cause and the remedy.

    The message stays on this machine, so it may quote columns and cells. Peers get `public` alone.
    """

    exit_status = 1
    default_public = "failed; its own log has the cause."

    def __init__(self, message: str, *, public: str | None = None) -> None:
        super().__init__(message)
        self.public = public or self.default_public


class ConfigError(ColonnadeError):
    """A setting is missing, unknown or impossible."""

    exit_status = 2
    default_public = "has a fault in its settings; its own log has the cause."


class DataError(ColonnadeError):
    """A table or a saved model cannot be used."""

    exit_status = 2
    default_public = "cannot use its data; its own log has the cause."


class PeerError(ColonnadeError):
    """Another party is absent, unauthorised or broke the protocol. The message holds no data, so peers may read it."""

    exit_status = 3

    def __init__(self, message: str, *, public: str | None = None) -> None:
        super().__init__(message, public=public or message)


class LinkLostError(PeerError):
    """A link dropped. The job can go on from its last checkpoint once the peer is back."""


class AbsentError(PeerError):
    """Another party did not come, or did not answer, in time."""


class PolicyError(ColonnadeError):
    """A party refuses the job. The message holds no data, so peers may read it."""

    exit_status = 4

    def __init__(self, message: str, *, public: str | None = None) -> None:
        super().__init__(message, public=public or message)


def explained(error: ColonnadeError | OSError) -> ColonnadeError:
    """Turn a full disk or a missing permission into a message."""
    if isinstance(error, ColonnadeError):
        return error
    return ConfigError(f"cannot use {error.filename or 'a file'}: {error.strerror or error}.")


def public_kind(error: ColonnadeError) -> str:
    """Name its nearest class in this module, from which another process can make it again."""
    return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == __name__)


def quote(cell: str) -> str:
    """Show a cell or a name in a message, on one line and with no control characters."""
    shown = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in cell[:60])
    return f'"{shown}{"…" if len(cell) > 60 else ""}"'


def quote_some(cells: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(quote, cells[:most])) + (f" and {len(cells) - most:,} more" if len(cells) > most else "")
