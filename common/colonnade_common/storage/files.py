"""Writing files that only their owner can read, so that a crash leaves the old content or the new, never a part."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FILE_MODE, FOLDER_MODE = 0o600, 0o700


def make_folder(folder: Path) -> None:
    """Make it and its missing parents private. A folder that exists is the user's, and keeps its mode."""
    if not folder.parent.exists():
        make_folder(folder.parent)  # `parents=True` would ignore the mode
    folder.mkdir(FOLDER_MODE, exist_ok=True)


def close_to_others(path: Path) -> None:
    """Make `path` private if every user can read it. Access for a group alone was someone's decision."""
    with suppress(FileNotFoundError, PermissionError):  # `chattr +a` forbids it
        if (mode := path.stat().st_mode) & stat.S_IROTH:
            path.chmod(mode & stat.S_IRWXU)


def write_atomically(path: Path, data: bytes, *, private: bool = True) -> None:
    make_folder(path.parent)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)  # it would keep its mode
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, FILE_MODE if private else 0o666)
    try:
        with naming(path), open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def stamp(path: Path) -> tuple[int, ...] | None:
    """Return something that changes whenever the file does, or another takes its place."""
    with suppress(OSError):
        return (found := path.stat()).st_ino, found.st_size, found.st_mtime_ns
    return None


def write_json(path: Path, value: object) -> None:
    write_atomically(path, (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The error of a write to a full disk does not say where."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
