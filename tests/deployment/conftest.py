from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from colonnade.main import app
from colonnade_common.errors import ColonnadeError
from colonnade_common.federation.loading import read_document
from deployment.sites import CLIENTS, Sites


@pytest.fixture
def sites(tmp_path):
    """A federation of this test's own. Nothing is provisioned or started."""
    (tmp_path / "sites").mkdir()
    with Sites(tmp_path / "sites") as own:
        yield own


@pytest.fixture(scope="module")
def _running(tmp_path_factory):
    with Sites(tmp_path_factory.mktemp("running")) as shared:
        yield shared.provision().start_services()


@pytest.fixture
def running(_running):
    """A helper and two clients that serve many tests, and must outlive each. Their settings are put back."""
    with ExitStack() as restore:
        for party in CLIENTS:
            restore.callback(_running.edit, party, read_document(_running.file(party)))
        yield _running
    for party in "helper", *CLIENTS:
        process = _running.processes[party]
        assert process.popen.poll() is None and "Traceback" not in process.log, process.log


@pytest.fixture
def command():
    """Run a command in this process, and return its exit status and what it printed."""

    def invoke(*words):
        result = CliRunner().invoke(app, list(map(str, words)), env={"COLUMNS": "10000"})
        if isinstance(result.exception, ColonnadeError):
            return result.exception.exit_status, f"{result.output}{result.exception}"
        assert result.exception is None or isinstance(result.exception, SystemExit), repr(result.exception)
        return result.exit_code, result.output

    return invoke
