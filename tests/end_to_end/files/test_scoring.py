import json

import numpy as np
import pandas as pd
import pytest

from colonnade import DataError
from end_to_end.files.study import IDS, KIND, LABELS, NOISE, ROWS, SIGNAL, lab, pooled

SMOKER, TOWNS = KIND > 0, np.array(["North Bay", "South Bay"])[np.arange(ROWS) % 2]
VISITS = pd.date_range("2023-02-01", periods=ROWS)
LAB = lab(weight=SIGNAL, smoker=np.where(SMOKER, "Y", "N"), town=TOWNS, visit=VISITS.strftime("%d/%m/%Y"))
SERVER = pd.DataFrame({"id": IDS, "y": LABELS, "income": 50 + NOISE})
VALUES = [NOISE, SIGNAL, SMOKER, np.arange(ROWS) % 2, np.arange(ROWS)]
EIGHT = LAB[:8]
# A column of the lab's next eight rows, and what its owner is told.
CHANGES = {
    "blank": ({"weight": None}, '"weight" is blank in 8 of 8 rows'),
    "respelt": ({"smoker": np.where(SMOKER[:8], "Oui", "Non")}, '"smoker" has "Oui", "Non" in 8 of 8'),
    "in grams": ({"weight": SIGNAL[:8] * 1000}, '"weight" has values around'),
    "day numbers": ({"visit": 44958 + np.arange(8)}, '"visit".*spreadsheet\'s day number'),
}


@pytest.fixture(scope="module")
def model(trial, tmp_path_factory):
    config = {
        "job": {"model": "linear", "seed": 0, "baseline": False},
        "server": {"data": SERVER, "id": "id", "label": "y"},
        "clients": {"lab": {"data": LAB, "id": "id"}},
    }
    return trial.run(config, out=tmp_path_factory.mktemp("model"), report=False)


@pytest.fixture
def score(trial, model, save, tmp_path):
    def score(lab=EIGHT, server=SERVER[:8], settings=None):
        config = {
            "server": {"predict_data": save(server), "id": "id"},
            "clients": {"lab": {"predict_data": save(lab), "id": "id"}},
            "network": {"transcripts": tmp_path / "heard"},
        }
        return trial.predict(config, model=model, out=tmp_path / "scores.csv", settings=settings)["prediction"]

    return score


def summary(tmp_path, name):
    return json.loads((tmp_path / name).read_text(encoding="utf-8"))


def test_a_small_batch_is_read_as_training_was(score, model):
    """These days could be months, and the towns are typed otherwise."""
    found = score(EIGHT.assign(town=EIGHT["town"].str.upper().str.replace(" ", "")))
    np.testing.assert_allclose(found, pooled(model, VALUES, [values[:8] for values in VALUES], at_server=1), atol=1e-3)


@pytest.mark.parametrize("case", CHANGES)
def test_a_changed_column_is_refused_by_its_owner_and_named_to_nobody_else(score, tmp_path, case):
    change, words = CHANGES[case]
    with pytest.raises(DataError, match=f"^lab: .*{words}") as refusal:
        score(EIGHT.assign(**change))
    assert refusal.value.exit_status == 2 and not list(tmp_path.glob("scores*"))
    sent = b"".join(path.read_bytes() for path in (tmp_path / "heard").iterdir())
    assert b"its own log has the cause" in sent and next(iter(change)).encode() not in sent


def test_the_server_holds_its_own_columns_to_the_same_rule(score, tmp_path):
    cents = SERVER[:8].assign(income=SERVER["income"] * 100)
    with pytest.raises(DataError, match=r'^server: .*"income".*accept_drift = true under \[server\]'):
        score(server=cents)
    assert not (tmp_path / "heard").exists()
    assert score(server=cents, settings={"server.accept_drift": True}).count() == 8


def test_accept_drift_scores_a_changed_table_and_its_owners_summary_says_so(score, model, tmp_path):
    found = score(EIGHT.assign(weight=None), settings={"clients.lab.accept_drift": True})
    meant = [np.full(8, np.nan) if values is SIGNAL else values[:8] for values in VALUES]
    np.testing.assert_allclose(found, pooled(model, VALUES, meant, at_server=1), atol=1e-3)
    [note] = summary(tmp_path, "scores.lab.summary.json")["notes"]
    assert '"weight" is blank' in note and "accept_drift" in note
    assert "weight" not in (tmp_path / "scores.summary.json").read_text(encoding="utf-8")


def test_mild_drift_goes_in_the_owners_summary_and_the_models_folder_stays_as_it_was(score, model, tmp_path):
    def contents():
        return {path: path.stat().st_mtime_ns for path in model.folder.rglob("*")}

    before = contents()
    assert score(LAB.assign(weight=SIGNAL + 20), SERVER[:100]).count() == 100
    own, server = summary(tmp_path, "scores.lab.summary.json"), summary(tmp_path, "scores.summary.json")
    assert own["stability"].pop("weight") > 0.25 and '"weight" has drifted' in own["notes"][0]
    assert own["stability"] == pytest.approx({"smoker": 0, "town": 0, "visit": 0})
    assert list(server["stability"]) == ["income"] and server["stability"]["income"] < 0.1
    assert (own["rows"], server["rows"]) == ({"aligned": 100, "table": ROWS}, {"aligned": 100, "table": 100})
    for found in own, server:
        assert found["model_job"] == model.summary["job"] != found["job"] == server["job"]
        assert found["opened"] == [{"to": "server", "what": "scores", "values": 100, "bits": 6400}]
    assert contents() == before
