import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from colonnade.trial import Trial

# Tests run side by side, and beside the parties. Threads that spin would starve them.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure(config):
    """Give each of xdist's workers, with the parties that it starts, cores of its own.

    A job is mostly parties waking each other, which costs a sixth less on one core and without preemption.
    """
    if sys.platform == "linux" and (worker := getattr(config, "workerinput", None)):
        cores, number = sorted(os.sched_getaffinity(0)), int(worker["workerid"].removeprefix("gw"))
        with suppress(OSError):  # a sandbox may allow neither
            os.sched_setaffinity(0, cores[number % worker["workercount"] :: worker["workercount"]] or cores)
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@pytest.fixture(autouse=True)
def plain_loggers():
    """A command that a test runs in process sets up the logging of a party, which would hide it from `caplog`."""
    yield
    for role in "client", "common", "helper", "server":
        logger = logging.getLogger(f"colonnade_{role}")
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of the papers' data sets, which CONTRIBUTING.md describes."""
    folder = Path(os.environ.get("COLONNADE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the papers' data sets are absent; set COLONNADE_DATA")
    return folder


@pytest.fixture(scope="session")
def trial():
    """Party processes that serve the jobs of many tests."""
    with Trial() as running:
        yield running
