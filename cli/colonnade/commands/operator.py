"""Whoever runs a command on the folder of a party that may be running."""

import getpass
import os
from contextlib import suppress
from pathlib import Path

from colonnade_common.errors import ConfigError


def user_name() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return "a user without a name"


def require_owner(path: Path) -> None:
    """Files are private, so the party could not read those that another user makes beside `path`."""
    if hasattr(os, "geteuid") and path.exists() and os.geteuid() != path.stat().st_uid:
        folder = path if path.is_dir() else path.parent
        raise ConfigError(f"the party could not use what another user writes in {folder}. Run this as {path.owner()}.")
