"""Every release loads the models that earlier ones saved, and gives the scores that they gave."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from colonnade_common.errors import DataError
from colonnade_common.models.parts import FORMAT

HERE = Path(__file__).parent
CONFIGS = sorted(HERE.glob("format*/*.toml"))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_federation_scores_as_it_did(trial, tmp_path, config):
    model = config.with_suffix("")
    has_fallback = config.parent.name != "format1" and config.stem != "terms"
    trial.predict(config, model=model, out=tmp_path / "scores.csv", fallback=has_fallback)
    assert_frame_equal(pl.read_csv(tmp_path / "scores.csv"), pl.read_csv(model / "scores.csv"), abs_tol=1e-5)


def test_every_format_has_a_saved_federation_of_each_model():
    manifests = [json.loads(path.read_text()) for path in HERE.glob("format*/*/server/model/manifest.json")]
    assert {(manifest["format"], manifest["model"]) for manifest in manifests} == {
        (version, model) for version in range(1, FORMAT + 1) for model in ("splitnn", "linear", "trees")
    } | {(version, "scorecard") for version in range(3, FORMAT + 1)}


def test_a_later_format_asks_for_an_upgrade(trial, tmp_path):
    model = shutil.copytree(HERE / "format1/linear", tmp_path / "linear")
    manifest = model / "lab/model/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(DataError, match=f"^lab: .*format {FORMAT + 1}. Upgrade"):
        trial.predict(HERE / "format1/linear.toml", model=model)
