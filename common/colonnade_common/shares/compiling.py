"""Compiling with numba, through a cache that may be damaged or absent."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock

from colonnade_common.arrays import Array
from colonnade_common.progress import NOTICE

log = logging.getLogger(__name__)

_Kernel = TypeVar("_Kernel", bound=Callable[..., None])
_LOCK_SECONDS = 60


def read(kind: Any, axes: int) -> Any:
    return numba.types.Array(kind, axes, "C", readonly=True)


def written(kind: Any, axes: int) -> Any:
    return numba.types.Array(kind, axes, "C")


def aligned(array: Array) -> Array:
    return array if array.flags.c_contiguous and array.flags.aligned else np.array(array, order="C")


def compiled(*signatures: tuple[Any, ...]) -> Callable[[_Kernel], _Kernel]:
    def compile_(function: _Kernel) -> _Kernel:
        try:
            return cast(_Kernel, _through_cache(function, list(signatures)))
        except (RuntimeError, OSError):  # there is no folder for a cache, or it is full or another user's
            return cast(_Kernel, numba.njit(list(signatures), nogil=True)(function))

    return compile_


def _through_cache(function: Callable[..., None], signatures: list[tuple[Any, ...]]) -> Any:
    """numba runs whatever its files hold, and a crash can leave them damaged. So they must match a checksum."""
    kernel: Any = numba.njit(cache=True, nogil=True)(function)
    kernel.targetctx.refresh()  # the slow part of a first load, which need not wait for the lock
    folder, name = Path(kernel.stats.cache_path), f"{Path(function.__code__.co_filename).stem}.{function.__name__}"
    checksum, pattern = folder / f"{name}.sha256", f"{name}-*.nb[ic]"
    # Otherwise a party that starts beside this one would take these files, half written, for damaged.
    with FileLock(folder / f"{name}.lock", timeout=_LOCK_SECONDS, fallback_to_soft=False):
        if not checksum.exists() or checksum.read_bytes() != _digest(folder.glob(pattern)):
            for path in list(folder.glob(pattern)):
                path.unlink()
        if not any(folder.glob("*.nbi")):  # any other party waits for the lock, and then finds them
            log.log(NOTICE, "Compiling the arithmetic for this machine. That takes about ten seconds, and only once.")
        for signature in signatures:
            kernel.compile(signature)
        if kernel.stats.cache_misses:
            checksum.write_bytes(_digest(folder.glob(pattern)))
    kernel.disable_compile()
    return kernel


def _digest(paths: Iterable[Path]) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest().encode()
