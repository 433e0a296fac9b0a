"""Running one party as this process."""

import asyncio
import ctypes
import logging
import os
import signal
import sys
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from colonnade_common.certificates import Credentials
from colonnade_common.errors import ColonnadeError, explained
from colonnade_common.federation.idle import describe_idle
from colonnade_common.federation.loading import load_config
from colonnade_common.federation.schema import Federation

log = logging.getLogger("colonnade_common")

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from malloc.h


def start_logging(party: str, *, level: int, timed: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{'%(asctime)s ' * timed}{party}: %(message)s", "%Y-%m-%d %H:%M:%S"))
    for package in ("colonnade_client", "colonnade_common", "colonnade_helper", "colonnade_server"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)


def keep_freed_memory() -> None:
    """Otherwise glibc hands each freed block of shares back to the kernel, and page faults take a third of a job."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 28)
        mallopt(_M_MMAP_THRESHOLD, 1 << 25)
        mallopt(_M_TOP_PAD, 1 << 24)


def prepare_process(party: str, *, insecure: bool) -> None:
    keep_freed_memory()
    start_logging(party, level=logging.INFO, timed=True)
    # Threads that spin while they wait would starve another party on the same machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if insecure:
        log.warning("Running without TLS. Anyone on the network can read the traffic and pose as any party.")


def load_server_config(file: Path, settings: Mapping[str, object], *, scoring: bool) -> Federation:
    config = load_config(file, settings)
    for note in describe_idle(config, settings, trial=False, scoring=scoring):
        log.warning("%s", note)
    return config


def credentials_of(config: Federation, *, insecure: bool) -> Credentials | None:
    return None if insecure else Credentials.load(config.tls)


def play(party: str, role: Coroutine[Any, Any, None], *, when_stopped: int = 0) -> None:
    """Run `role` to its end. On SIGTERM or Ctrl-C it takes leave of its peers, and exits with `when_stopped`."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(role)
    with suppress(NotImplementedError):  # Windows
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, task.cancel)
    try:
        loop.run_until_complete(task)
    except asyncio.CancelledError:
        log.info("Stopped.")
        _exit(when_stopped)
    except (ColonnadeError, OSError) as error:
        failure = explained(error)
        print(f"{party}: {failure}", file=sys.stderr)
        _exit(failure.exit_status)


def _exit(status: int) -> NoReturn:
    """A thread may still be reading or pretraining. Files are written atomically, so nothing need wait for it."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
