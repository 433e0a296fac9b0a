import json
import os
import subprocess
import sys

import pytest

from colonnade import PolicyError
from colonnade.trial import Trial
from support import federation, synthetic_tables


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


def test_a_trial_gives_an_idle_clients_process_to_a_new_name(tmp_path):
    tables = synthetic_tables()
    renamed = {"server": tables["server"], "lab": tables["lab"], "shop": tables["bank"]}
    with Trial() as trial:
        first = trial.run(federation(tables, tmp_path / "first"), out=tmp_path / "a", report=False)
        before = trial.pids
        config = federation(renamed, tmp_path / "second")
        second = trial.run(config, out=tmp_path / "b", report=False)
        assert trial.pids == {"shop" if name == "bank" else name: pid for name, pid in before.items()}
        assert second.predictions.equals(first.predictions)
        with pytest.raises(PolicyError, match=r"^shop: refuses"):
            trial.run(config, out=tmp_path / "c", settings={"clients.shop.policy.min_rows": 1000})
