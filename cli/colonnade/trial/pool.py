"""The launcher's side of the worker processes."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from colonnade_common import errors
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ColonnadeError, PeerError

_GRACE_SECONDS = 10.0  # after one party fails, for the others to notice and say what they saw
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_Answer = tuple["subprocess.Popen[str]", ColonnadeError | None]


class Pool:
    def __init__(self) -> None:
        self.workers: dict[str, subprocess.Popen[str]] = {}
        self._answers: queue.SimpleQueue[_Answer] = queue.SimpleQueue()

    def carry_out(self, orders: Mapping[str, Mapping[str, Any]], *, threads: int) -> None:
        """Give each worker its order and wait for all. Raise the failure of the party at fault."""
        self._reassign_idle_clients(orders)
        try:
            for name, order in orders.items():
                if name not in self.workers or self.workers[name].poll() is not None:
                    self._start(name, threads)
                self._tell(name, order)
            failures = self._collect(set(orders))
        except BaseException:
            self.close()
            raise
        if failures:
            raise _root_cause(failures)

    def close(self) -> None:
        for name in list(self.workers):
            self._end(name)

    def _reassign_idle_clients(self, wanted: Collection[str]) -> None:
        """Otherwise each new name would cost a process's start, and its memory until the trial ends."""
        idle = [name for name in self.workers if _is_client(name) and name not in wanted]
        new = [name for name in wanted if _is_client(name) and name not in self.workers]
        for old, name in zip(idle, new, strict=False):
            self.workers[name] = self.workers.pop(old)

    def _collect(self, busy: set[str]) -> dict[str, ColonnadeError]:
        failures: dict[str, ColonnadeError] = {}
        deadline = None
        while busy:
            try:
                worker, failure = self._answers.get(timeout=deadline and max(0, deadline - time.monotonic()))
            except queue.Empty:
                break
            if (name := next((name for name in busy if self.workers[name] is worker), None)) is None:
                continue
            busy.remove(name)
            if failure:
                failures[name] = failure
                deadline = deadline or time.monotonic() + _GRACE_SECONDS
            if worker.returncode is not None:
                failures = {name: failures[name]}
                break
            if name == SERVER:
                # The server's last words must still cross a slow line, so the clients are let go first.
                self._dismiss({other for other in busy if not other.startswith(".")})
            if SERVER not in busy and all(other.startswith(".") for other in busy):
                self._dismiss(busy)
        for name in busy:
            self._end(name)
        return failures

    def _start(self, name: str, threads: int) -> None:
        self._end(name)
        environment = {**dict.fromkeys(_THREAD_SETTINGS, str(threads)), "GRPC_VERBOSITY": "NONE", **os.environ}
        # -P: a file in the working folder must not stand in for a module.
        command = [sys.executable, "-P", "-m", "colonnade.worker", name]
        worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
        self.workers[name] = worker
        threading.Thread(target=self._listen, args=(worker,), daemon=True).start()

    def _listen(self, worker: "subprocess.Popen[str]") -> None:
        assert worker.stdout is not None
        with worker.stdout:
            for line in worker.stdout:
                failure = json.loads(line)
                self._answers.put((worker, failure and getattr(errors, failure[0])(failure[1])))
        status = worker.wait()
        ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        self._answers.put(
            (worker, PeerError(f"its process {ending}. Check that memory suffices, and run the job again."))
        )

    def _dismiss(self, names: set[str]) -> None:
        for name in names:
            self._tell(name, None)

    def _tell(self, name: str, order: Mapping[str, Any] | None) -> None:
        with suppress(BrokenPipeError):  # its death is reported through its output
            print(json.dumps(order), file=self.workers[name].stdin, flush=True)

    def _end(self, name: str) -> None:
        if worker := self.workers.pop(name, None):
            worker.kill()
            worker.wait()
            with suppress(BrokenPipeError):
                assert worker.stdin is not None
                worker.stdin.close()


def _is_client(name: str) -> bool:
    return name not in (SERVER, HELPER) and not name.startswith(".")


def _root_cause(failures: Mapping[str, ColonnadeError]) -> ColonnadeError:
    """Most parties only heard that another had failed. Report those that saw a fault themselves."""
    causes = {name: failure for name, failure in failures.items() if not _is_hearsay(failure, failures)}
    causes = (
        {name: failure for name, failure in causes.items() if not isinstance(failure, PeerError)}
        or causes
        or dict(failures)
    )
    names = sorted(causes, key=lambda name: (name != SERVER, name))
    names = names[:1] if isinstance(causes[names[0]], PeerError) else names
    return type(causes[names[0]])("\n".join(f"{name}: {causes[name]}" for name in names))


def _is_hearsay(failure: ColonnadeError, failures: Mapping[str, ColonnadeError]) -> bool:
    return str(failure).partition(": ")[0] in failures
