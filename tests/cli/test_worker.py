import json
import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")
def test_no_library_can_reach_the_pipe_that_a_worker_is_waiting_on():
    """On Windows, NumPy's import would hang on it."""
    command = [sys.executable, "-m", "colonnade.worker", "line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        print(
            json.dumps({"role": "line", "routes": {}, "log_level": 30}), "null", sep="\n", file=worker.stdin, flush=True
        )
        assert worker.stdout.readline() == "null\n"
        assert os.readlink(f"/proc/{worker.pid}/fd/0") == os.devnull
    assert worker.returncode == 0
