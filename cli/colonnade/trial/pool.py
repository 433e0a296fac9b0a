"""The launcher's side of the worker processes."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from colonnade_common import errors
from colonnade_common.config.links import SERVER
from colonnade_common.errors import ColonnadeError, PeerError

_GRACE_SECONDS = 10.0  # after one party fails, for the others to notice and say what they saw
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_Answer = tuple[str, "subprocess.Popen[str]", ColonnadeError | None]


class Pool:
    def __init__(self) -> None:
        self.workers: dict[str, subprocess.Popen[str]] = {}
        self._answers: queue.SimpleQueue[_Answer] = queue.SimpleQueue()

    def carry_out(self, orders: Mapping[str, Mapping[str, Any]], *, threads: int) -> None:
        """Give each worker its order and wait for all. Raise the failure of the party at fault."""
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

    def _collect(self, busy: set[str]) -> dict[str, ColonnadeError]:
        failures: dict[str, ColonnadeError] = {}
        deadline = None
        while busy:
            try:
                name, worker, failure = self._answers.get(timeout=deadline and max(0, deadline - time.monotonic()))
            except queue.Empty:
                break
            if name not in busy or worker is not self.workers.get(name):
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
        threading.Thread(target=self._listen, args=(name, worker), daemon=True).start()

    def _listen(self, name: str, worker: "subprocess.Popen[str]") -> None:
        assert worker.stdout is not None
        with worker.stdout:
            for line in worker.stdout:
                failure = json.loads(line)
                self._answers.put((name, worker, failure and getattr(errors, failure[0])(failure[1])))
        status = worker.wait()
        ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        self._answers.put(
            (name, worker, PeerError(f"its process {ending}. Check that memory suffices, and run the job again."))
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
