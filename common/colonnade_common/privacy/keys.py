"""Keys that make privacy noise repeat, so that asking the same question twice gives one answer."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from colonnade_common.errors import ConfigError, DataError
from colonnade_common.storage.files import make_folder

KEY_BYTES = 32


def stored_key(path: Path, *, of: str = "the privacy noise", loss: str = "spend every row's ε again") -> bytes:
    """Return the key in `path`. The first call draws it from the operating system, and returns once it is on disk."""
    try:
        if not path.exists():
            _create(path)
        key = path.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"the key of {of} cannot be kept in {path}: {error.strerror}. Let this party read and write there."
        ) from None
    if len(key) != KEY_BYTES:
        raise DataError(f"{path} is damaged. Restore it: a new key would {loss}.")
    return key


def _create(path: Path) -> None:
    make_folder(path.parent)
    with NamedTemporaryFile(dir=path.parent) as file:
        file.write(secrets.token_bytes(KEY_BYTES))
        file.flush()
        os.fsync(file.fileno())
        # Unlike a rename, a link never replaces the key of a job that started at the same moment.
        with suppress(FileExistsError):
            os.link(file.name, path)
