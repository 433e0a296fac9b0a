"""`colonnade` as a process of its own, forked from one that has done its imports. Those are most of a short test."""

import multiprocessing
import os
import sys

_ROLES = "helper.service", "client.service", "client.jobs.train", "server.jobs.train", "server.jobs.score"
_MODELS = "linear", "network", "trees"
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "colonnade.main",
        *(f"colonnade_{module}" for module in (*_ROLES, "client.stages.sealed", "server.stages.sealed")),
        "colonnade.report",
        "colonnade_client.open.network",
        *(f"colonnade_common.models.{model}.model" for model in _MODELS),
    ]
)
os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # as `main` does before it imports gRPC


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, *, log, cwd, environment):
        self._process = _CONTEXT.Process(target=_run, args=(arguments, log, cwd, environment))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)


def _run(arguments, log, cwd, environment):
    from colonnade.main import main

    with open(log, "ab") as file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(file.fileno(), stream.fileno())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["colonnade", *arguments]
    main()
