import pytest

from support import federation


@pytest.fixture
def train(trial, tmp_path):
    """Train on `tables` in a new folder. The config is federation.toml, beside the run's folder."""

    def run(tables, settings=None, *, report=False, **options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        return trial.run(federation(tables, folder), out=folder / "run", settings=settings, report=report, **options)

    return run
