"""Which finished candidates a search that is resumed may keep."""

import pytest

from colonnade import tuning
from colonnade_common.errors import ConfigError
from colonnade_common.storage.files import write_json

CONFIG = """
[job]
model = "linear"
[server]
data = "server.csv"
id = "id"
label = "y"
[clients.lab]
prepare = [{ step = "pca" }]
"""


@pytest.fixture
def search(tmp_path):
    """A search whose first candidate has finished."""
    (tmp_path / "federation.toml").write_text(CONFIG)
    (tmp_path / "server.csv").write_text("id,y\n1,0\n")

    def search(settings=None, tries="linear.l2=1,10"):
        return tuning.candidates(tmp_path / "federation.toml", settings or {}, [tries], tmp_path / "out")

    first = next(tuning.pending(search()))
    write_json(first.folder / "summary.json", {"status": "finished"})
    return search


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("job.test_fraction", 0.4),
        ("job.seed", 7),
        ("linear.max_iterations", 3),
        ("server.exclude", ["age"]),
        ("server.types.age", "category"),
        ("server.format.missing", ["-1"]),
        ("clients.lab.prepare", [{"step": "quantile"}]),
        ("clients.bank", {}),
        ("select", {}),
    ],
)
def test_a_candidate_of_other_settings_is_refused(search, key, value):
    with pytest.raises(ConfigError, match=rf"1\.l2=1 was trained with other settings: .*{key}"):
        search({key: value})


def test_a_candidate_of_another_table_or_of_unknown_settings_is_refused(search, tmp_path):
    (tmp_path / "server.csv").write_text("id,y\n1,1\n")
    with pytest.raises(ConfigError, match=r"other settings: server\.data\."):
        search()
    next(tmp_path.rglob("candidate.json")).unlink()
    with pytest.raises(ConfigError, match="Delete that folder"):
        search()


def test_settings_with_no_bearing_may_change_and_more_values_may_be_tried(search):
    idle = {"server.address": "127.0.0.1:1", "job.checkpoint_seconds": 1, "trees.depth": 2, "job.baseline": True}
    assert len(search(idle, "linear.l2=1,10,100")) == 3
