import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from colonnade import ColonnadeError
from colonnade.checks.tables import check_tables
from colonnade_client.site.forgetting import forget
from colonnade_client.site.tables import read_own
from colonnade_common.config.table import TableSettings
from colonnade_common.data.custom import encoded
from colonnade_common.data.tables import read_table
from colonnade_common.federation.loading import load_config
from colonnade_common.jobs.register import Register
from colonnade_common.jobs.request import Request
from colonnade_common.models.parts import ModelPart, is_retired, load_part, retire, save_part
from colonnade_common.storage.ledger import Ledger
from support import federation

ENCODERS = """
import numpy as np

def words(cells):
    return np.array([[(text or "").count(word) for word in ("late", "paid", "moved")] for text in cells["note"]])

def changed(cells):
    return words(cells)[:, ::-1]

def refitted(cells):
    return words(cells) - words(cells).mean(axis=0)

def short(cells):
    return words(cells)[1:]

def failing(cells):
    raise KeyError(cells["note"][0])
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("notes")
    notes = [" ".join([*random.choice(["late", "paid", "moved"], 5), f"ref{row}"]) for row in range(400)]
    bad = np.array([note.count("late") for note in notes]) + random.normal(0, 0.5, 400) > 2
    table = pl.DataFrame({"id": range(1000, 1400), "y": bad * 1, "note": notes, "age": random.normal(40, 9, 400)})
    (folder / "own_encoders.py").write_text(ENCODERS)
    return federation({"server": table.select("id", "y"), "lab": table.drop("y")}, folder)


def encoder(name, **more):
    return {"job.model": "linear", "clients.lab.encoder": {"kind": "custom", "call": f"own_encoders:{name}", **more}}


def test_text_trains_and_scores_and_a_changed_encoder_is_refused(file, trial, tmp_path):
    own = {"columns": ["note"]}
    run = trial.run(file, out=tmp_path / "run", settings=encoder("words", **own))
    assert run.summary["test"]["auc"] > 0.85 and run.summary["columns"]["lab"]["used"] == 4
    assert b"own_encoders" not in b"".join(path.read_bytes() for path in (tmp_path / "run" / "server").glob("*.*"))
    named = encoder("words", **own) | {"clients.lab.policy.reasons": {"note": "What the notes say"}}
    scored = run.predictions.join(trial.predict(file, model=run, settings=named, reasons=3), on="id")
    assert scored["score"].to_numpy() == pytest.approx(scored["score_right"].to_numpy(), abs=1e-6)
    assert (scored["reason_1"] == "What the notes say").mean() > 0.9 and not scored["reason_3"].count()
    assert trial.evaluate(file, model=run, out=tmp_path / "new", settings=named).summary["test"]["auc"] > 0.85
    with pytest.raises(ColonnadeError, match="no longer gives the vectors"):
        trial.predict(file, model=run, settings=encoder("changed", **own))
    with pytest.raises(ColonnadeError, match="trained on a custom encoder's vectors"):
        trial.predict(file, model=run)


def test_by_default_it_gets_and_replaces_every_column(file, trial, tmp_path):
    assert trial.run(file, out=tmp_path, settings=encoder("words")).summary["columns"]["lab"]["used"] == 3


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("refitted", "beside other rows"),
        ("short", "must return 400 rows"),
        ("failing", "KeyError"),
        ("absent", "cannot be loaded"),
    ],
)
def test_a_faulty_encoder_is_named_at_its_own_site_alone(file, trial, tmp_path, name, words):
    with pytest.raises(ColonnadeError, match=words):
        trial.run(file, out=tmp_path, settings=encoder(name))
    assert "ref0" not in (ledger := (tmp_path / "server" / "ledger.jsonl").read_text()) and "own_encoders" not in ledger


def test_check_tries_the_encoder(file):
    found = list(check_tables(load_config(file, encoder("words")), "lab"))
    assert "makes 3 columns" in str(found) and "'fault'" not in str(found)
    assert "cannot be loaded" in str(list(check_tables(load_config(file, encoder("absent")), "lab")))


def test_a_forgotten_person_leaves_the_fingerprint(file, tmp_path):
    site = load_config(file, encoder("words")).clients["lab"]
    table, job = read_own(site, "lab"), tmp_path / "jobs" / "j"
    save_part(job, ModelPart("j", "lab", "linear", {"custom_encoder": encoded(table, site.custom_encoder)[1]}))
    retire(job)
    assert "ref399" in (job / "model" / "model.json").read_text()
    assert forget(Register(Ledger(tmp_path / "ledger.jsonl")), ["1399"], by="olga").lists == [job / "model"]
    assert "ref399" not in (job / "model" / "model.json").read_text() and is_retired(job)
    left = load_part(job, party="lab", even_retired=True).state["custom_encoder"]
    assert len(left["vectors"]) == 7 and encoded(table, site.custom_encoder, left)[0].features.width == 3


@pytest.mark.slow
def test_a_job_is_no_free_repeat_since_the_lock_does_not_hold_the_code(file, trial, tmp_path):
    settings = encoder("words") | {"clients.lab.policy.approve": "ask"}
    first, second = (
        trial.run(file, out=tmp_path / name, ledgers=tmp_path, settings=settings, report=False).summary["study"]
        for name in "ab"
    )
    assert second["bits"]["lab"]["used"] == 2 * first["bits"]["lab"]["used"] > 0


def test_only_a_clients_own_file_can_name_code(file):
    custom = {"kind": "custom", "call": "os:system"}
    assert "system" not in load_config(file, {"clients.lab.encoder": custom}).request("lab").model_dump_json()
    for key in "encoder", "custom_encoder":
        with pytest.raises(ValidationError):
            Request(kind="train", model="linear", **{key: custom})
    with pytest.raises(ColonnadeError, match="only a client's own file"):
        load_config(file, {"server.encoder": custom})


@pytest.mark.parametrize("kind", [pl.List(pl.Float64), pl.Array(pl.Float32, 2)])
def test_a_parquet_column_of_vectors_is_read_as_columns(tmp_path, kind):
    vectors = pl.Series("text", [[0.5, 1.5], None, [2.5, None]], kind)
    pl.DataFrame({"text": vectors, "id": ["a", "b", "c"], "age": [3.5, 4, 9]}).write_parquet(
        path := tmp_path / "t.parquet"
    )
    assert read_table(path, TableSettings(id="id"), section="server").features.to_dict(as_series=False) == {
        "text[0]": [0.5, None, 2.5],
        "text[1]": [1.5, None, None],
        "age": [3.5, 4, 9],
    }
    assert read_table(path, TableSettings(id="id", exclude=["Text"]), section="server").features.columns == ["age"]
