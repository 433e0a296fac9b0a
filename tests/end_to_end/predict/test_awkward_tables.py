"""Tables that have broken other federated systems, through whole jobs."""

import csv

import numpy as np
import polars as pl
import pytest

from colonnade.runs import TRANSCRIPTS
from colonnade_common.errors import DataError
from public_tables import credit, titanic, write_as_r_does
from support import open_job


def numbered(table, pattern):
    return table.with_columns(id=pl.Series([pattern.format(row) for row in range(len(table))]))


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def refusal(trial, federation, tmp_path):
    """Run a job that must fail. Return the error, and every byte that each party received."""

    def refusal(settings=None, **replaced):
        with pytest.raises(DataError) as caught:
            trial.run(federation(**replaced), out=tmp_path, settings=settings, record=True)
        return str(caught.value), b"".join(path.read_bytes() for path in (tmp_path / TRANSCRIPTS).iterdir())

    return refusal


@pytest.mark.parametrize("helper", [True, False])
def test_with_no_shared_id_every_party_hints_at_its_own_and_tells_nobody(refusal, tables, helper):
    settings = {} if helper else {**open_job("lab", "imaging"), "job.model": "splitnn", "helper.enabled": False}
    error, sent = refusal(
        settings, lab=numbered(tables["lab"], "lab/{:05}"), imaging=numbered(tables["imaging"], "{:07}")
    )
    lines = dict(line.split(": ", 1) for line in error.splitlines())
    assert sent
    for party, shape in {"server": "A-9999", "lab": "aaa/99999", "imaging": "9999999"}.items():
        assert "no ID is shared" in lines[party]
        assert f'"{shape}"' in lines[party]
        assert shape.encode() not in sent


def test_repeated_ids_are_refused_with_their_lines_and_peers_hear_no_more(refusal, tables):
    error, sent = refusal(lab=pl.concat([tables["lab"], tables["lab"][15]]))
    assert error.startswith('lab: lab.csv has 1 repeated value in the ID column "id" (first at lines 17 and 242).')
    assert b"cannot use its data" in sent
    assert not any(secret in sent for secret in (b"P-0015", b"lab.csv", b"repeated"))


def test_duplicates_settles_repeated_ids(train, tables):
    lab, wrong = tables["lab"], tables["lab"].with_columns(glucose=pl.lit(0.0))
    expected = train().predictions
    assert train({"clients.lab.duplicates": "first"}, lab=pl.concat([lab, wrong])).predictions.equals(expected)
    assert train({"clients.lab.duplicates": "last"}, lab=pl.concat([wrong, lab])).predictions.equals(expected)


def test_007_is_not_7_but_7_point_0_is(trial, train, federation, tables):
    patterns = {"server": "{}", "lab": "{}.0", "imaging": "{:03}"}
    files = {name: numbered(tables[name], pattern) for name, pattern in patterns.items()}
    run = train(**files)
    assert run.summary["rows"]["aligned"] == 140
    assert trial.predict(federation(**files), model=run)["status"].to_list() == ["unmatched"] * 100 + ["ok"] * 140


def test_a_blank_part_of_a_key_matches_nothing(train, tables):
    site = pl.Series("site", [None] * 30 + ["north"] * 210)
    keys = dict.fromkeys(["server.id", "clients.lab.id", "clients.imaging.id"], ("site", "id"))
    run = train(
        {key: list(names) for key, names in keys.items()},
        **{name: table.with_columns(site) for name, table in tables.items()},
    )
    assert run.summary["rows"]["aligned"] == 210
    assert run.predictions.columns[:3] == ["site", "id", "label"]
    assert set(run.predictions["site"]) == {"north"}


def test_quoted_headers_and_cells_train_as_plain_ones_do(train, tables, tmp_path):
    lab = tables["lab"].with_columns(ward='"Ward", ' + pl.col("ward")).rename({"glucose": 'glucose, "fasting"'})
    lab.write_csv(tmp_path / "lab.csv", quote_style="always")
    assert train(lab=tmp_path / "lab.csv").predictions.equals(train().predictions)


def test_titanics_free_text_stays_out_of_the_model(train):
    passengers = pl.from_pandas(titanic()).with_row_index("id")
    run = train({"clients.imaging": None}, server=passengers.select("id", "y"), lab=passengers.drop("y"))
    assert run.summary["rows"]["aligned"] == 1312
    assert run.summary["columns"]["lab"]["prepared"] == 5
    assert run.summary["test"]["auc"] > 0.8


def test_an_id_column_may_have_an_empty_name(train, tmp_path):
    lab = write_as_r_does(credit(), tmp_path / "credit.csv")
    settings = {"clients.imaging": None, "clients.lab.id": "", "clients.lab.exclude": ["y"], "server.id": ""}
    run = train(settings, server=pl.read_csv(lab, infer_schema=False).select("", "y")[::2], lab=lab)
    assert run.summary["rows"]["aligned"] == 2227
    assert run.summary["columns"]["lab"]["table"] == 13
    assert cells(run.folder / "server/predictions.csv")[0] == ["", "label", "prediction", "score"]


def test_small_integers_may_end_in_a_fraction(train, tables):
    visits = [str(row % 3) for row in range(239)]
    whole, fraction = (tables["lab"].with_columns(salt=pl.Series([*visits, last])) for last in ("2", "2.5"))
    runs = [train(lab=lab) for lab in (whole, fraction)]
    assert runs[0].summary["columns"] == runs[1].summary["columns"]
    assert not runs[0].predictions["score"].equals(runs[1].predictions["score"])


def test_a_stray_word_among_numbers_is_reported_at_its_own_party(refusal, tables):
    lab = tables["lab"].cast({"glucose": pl.String})
    lab[239, "glucose"] = "haemolysed"
    error, sent = refusal(lab=lab)
    assert error.startswith('lab: lab.csv has "haemolysed" at line 241 in the column "glucose", where a number belongs')
    assert not any(secret in sent for secret in (b"haemolysed", b"glucose"))


def test_labels_come_back_as_written_and_rows_without_one_are_counted(train, tables):
    server = tables["server"].cast({"y": pl.String})
    server[0, "y"], server[1, "y"], server[2, "y"] = None, "NA", "?"
    run = train(server=server)
    assert (run.summary["rows"]["unlabelled"], run.summary["rows"]["aligned"]) == (3, 237)
    _, *rows = cells(run.folder / "server/predictions.csv")
    assert {row[1] for row in rows} == {row[2] for row in rows} == {"0", "1"}
    assert {(row[0], row[1]) for row in rows} <= set(server.select("id", "y").rows())


def test_a_label_followed_by_a_tab_is_that_label(train, tables):
    labels = [["notckd", "ckd"][sick] + "\t" * (row % 5 == 0) for row, sick in enumerate(tables["server"]["y"])]
    run = train({"server.positive": "ckd"}, server=tables["server"].with_columns(y=pl.Series(labels)))
    assert run.summary["classes"] == ["notckd", "ckd"]
    assert set(run.predictions["label"]) == {"notckd", "ckd"}


@pytest.mark.slow
@pytest.mark.parametrize("model", ["splitnn", "linear", "trees"])
def test_a_class_with_two_rows_does_not_crash_the_split(train, tables, model):
    server = tables["server"].clone()
    server[[3, 77], "y"] = 2
    run = train({"job.model": model, "job.task": "multiclass", "job.validation_fraction": 0.2}, server=server)
    assert run.summary["classes"] == ["0", "1", "2"]
    np.testing.assert_allclose(run.predictions.select("^score_.*$").sum_horizontal(), 1, atol=1e-5)
    assert run.summary["test"]["auc"] > 0.6


def test_all_parties_may_use_the_same_column_names(train, tables):
    def renamed(table):
        return table.rename({name: f"x{at}" for at, name in enumerate(table.drop("id", "y", strict=False).columns)})

    files = {name: renamed(table) for name, table in tables.items()}
    files["lab"] = files["lab"].rename({"x3": "y"})
    assert train(**files).predictions.equals(train().predictions)


def test_formulas_and_markup_stay_text_in_every_file(trial, train, federation, tables, tmp_path):
    classes = ["=1+1", "<script>alert(1)</script>", "@<img src=x>"]
    files = {name: numbered(table, "=SUM({})<script>") for name, table in tables.items()}
    files["server"] = (
        files["server"].with_columns(y=pl.Series(classes * 80)).rename({"age": "=<script>age", "id": "=id"})
    )
    run = train({"server.id": "=id"}, report=True, **files)
    scored = trial.predict(federation(**files), model=run, out=tmp_path / "scores.csv", settings={"server.id": "=id"})

    for path in (*run.folder.rglob("*.csv"), tmp_path / "scores.csv"):
        assert not [cell for row in cells(path) for cell in row if cell.startswith(("=", "@", "+"))]
    page = run.report.read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert not any(markup in page for markup in ("<script>alert", "<script>age", "<img src=x"))
    assert set(run.predictions["label"]) == set(classes)
    assert scored["=id"].equals(files["server"]["=id"])
