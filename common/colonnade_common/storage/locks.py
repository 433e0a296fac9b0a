"""One writer for each output. The kernel holds the locks, so a process that dies leaves none behind."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from colonnade_common.errors import ConfigError
from colonnade_common.storage.files import FILE_MODE, make_folder


def locked_folder(folder: Path, *, rival: str = "another job", option: str = "--out") -> AbstractContextManager[None]:
    """Make `folder`, and keep every other command out of it. `rival` is who would hold it already."""
    return _locked(folder / ".lock", folder, rival, option)


def locked_file(path: Path) -> AbstractContextManager[None]:
    """Reserve `path`. This also finds, before any work, a place that cannot be written."""
    return _locked(path.with_name(f".{path.name}.lock"), path, "another job")


@contextmanager
def _locked(marker: Path, output: Path, rival: str, option: str = "--out") -> Iterator[None]:
    lock = FileLock(marker, mode=FILE_MODE, blocking=False, fallback_to_soft=False)
    try:
        make_folder(marker.parent)
        lock.acquire()
    except Timeout:
        raise ConfigError(f"{rival} is already running with {option} {output}. Leave it, or stop it first.") from None
    except OSError as error:
        raise ConfigError(f"cannot write to {output}: {error.strerror}. Choose another {option}.") from None
    try:
        yield
    finally:
        # Before the release, so that it is never the next holder's. Windows keeps a file that is open.
        with suppress(OSError):
            marker.unlink()
        lock.release()
