"""Tags that tell a repeated question of selection from a new one, and nothing else about a column."""

import hmac
import secrets
from pathlib import Path

from colonnade_common.ring import Fixed
from colonnade_common.storage.files import write_atomically

TAG_BYTES = 16
_KEY_FILE, _KEY_BYTES = "selection.key", 32


def column_tags(columns: Fixed, folder: Path) -> list[bytes]:
    """Return a keyed hash of each column. The key is made once in `folder`, and never leaves it."""
    path = folder / _KEY_FILE
    if not path.is_file() or path.stat().st_size != _KEY_BYTES:
        write_atomically(path, secrets.token_bytes(_KEY_BYTES), private=True)
    key = path.read_bytes()
    return [hmac.digest(key, column.data, "sha256")[:TAG_BYTES] for column in columns.ring]
