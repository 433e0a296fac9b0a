import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from colonnade import DataError, Trial
from colonnade.splitting import split_table
from colonnade_common.config.table import TableSettings
from colonnade_common.federation.loading import load_config
from end_to_end.files.study import IDS, KIND, LABELS, NOISE, ROWS, SIGNAL, assert_as_pooled, lab

INDICATORS = list(np.eye(3)[KIND].T)
MONTHS = pd.period_range("2015-01", periods=110, freq="M")[SIGNAL]
DAYS = (MONTHS.start_time - pd.Timestamp(0)).days
GAPS = np.arange(ROWS) % 9 == 0
BANDS, DISTRICTS = np.array(["< 1 year", "2 years", "10+ years"])[KIND], np.array(["01120", "09911", "80331"])[KIND]
MEMBERS = [f"{900 + row % 90}-{40 + row % 50}-{1000 + 7 * row}" for row in range(ROWS)]
# The column as it is written, the values that it means, and how its owner is told that it was read.
COLUMNS = {
    "units": ([f"{value} kg" for value in SIGNAL], [SIGNAL], "number (in kg)"),
    "month and year": (MONTHS.strftime("%b %Y"), [DAYS], "date"),
    "bands": (BANDS, INDICATORS, "category (bands)"),
    "codes": (DISTRICTS, INDICATORS, "category (codes with leading zeros)"),
    "a sentinel": (np.where(GAPS, 1e20, SIGNAL), [np.where(GAPS, np.nan, SIGNAL)], "number (1e+20 is missing)"),
    "a row number": (np.argsort(np.argsort(LABELS)) + 1, [], "left out (a row number or an ID)"),
    "dashed codes": (MEMBERS, [], "left out (free text)"),
    "a long quoted cell": (
        [f"note, {row}\n" * (1 if row else 30_000) for row in range(ROWS)],
        [],
        "left out (free text)",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", COLUMNS)
def test_a_column_trains_as_what_it_means_and_its_owners_summary_says_how(train, case):
    written, meant, reading = COLUMNS[case]
    run = train(lab(x=written, z=NOISE))
    assert run.parties["lab"]["readings"] == {"id": "ID", "x": reading, "z": "number"}
    assert run.summary["readings"] == {"id": "ID", "y": "label"}
    assert_as_pooled(run, [*meant, NOISE])


@pytest.mark.parametrize("form", [{"missing": ["-1"]}, {"missing_in": {"smoking": ["-1"]}}])
def test_a_code_for_missing_spares_the_column_in_which_it_is_a_value(train, form):
    smoking, excess = np.where(GAPS, -1, KIND), SIGNAL % 7 - 3
    run = train(lab(smoking=smoking, excess=excess), settings={"clients.lab.format": form})
    assert_as_pooled(run, [np.where(GAPS, np.nan, KIND), excess])


def test_excels_hint_names_the_separator(train):
    table = pd.DataFrame({"id": IDS, "x; y; z": SIGNAL, "note": "a;b;c;d"})
    assert_as_pooled(train("sep=,\n" + table.to_csv(index=False)), [SIGNAL])


def test_a_workbooks_number_keeps_its_value_beside_text_with_a_decimal_comma(train, tmp_path):
    values = SIGNAL / 50 + 0.001
    with xlsxwriter.Workbook(tmp_path / "lab.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["id", *IDS])
        sheet.write_column(0, 1, ["x", "2,5", *values[1:].round(3)])
    assert_as_pooled(train(tmp_path / "lab.xlsx"), [np.r_[2.5, values[1:]]])


def test_pandas_periods_intervals_and_indexes_train_as_what_they_are(train, tmp_path):
    table = pd.DataFrame({"month": MONTHS, "band": pd.arrays.IntervalArray.from_arrays(KIND, KIND + 1)})
    table.rename_axis("id").to_parquet(tmp_path / "ranged.parquet")
    table.assign(id=range(ROWS)).set_axis(SIGNAL * 1000 + np.arange(ROWS)).to_parquet(tmp_path / "unnamed.parquet")
    server = pd.DataFrame({"id": range(ROWS), "y": LABELS})
    for name in "ranged", "unnamed":
        run = train(tmp_path / f"{name}.parquet", server)
        assert_as_pooled(run, [DAYS, *INDICATORS], ids=np.arange(ROWS).astype(str))


@pytest.mark.parametrize("ending", ["sav", "dta", "xpt"])
def test_a_file_of_a_statistics_program_trains(train, tmp_path, ending):
    write = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}[ending]
    write(lab(x=SIGNAL / 8, kind=np.array(["a", "b", "c"])[KIND]), str(tmp_path / f"lab.{ending}"))
    assert_as_pooled(train(tmp_path / f"lab.{ending}"), [SIGNAL, *INDICATORS])


@pytest.mark.slow
def test_a_query_trains_and_scores_and_no_file_holds_its_url(federation, tmp_path, monkeypatch, capfd):
    with closing(sqlite3.connect(tmp_path / "secret-place.db")) as connection:
        lab(x=SIGNAL, z=NOISE).to_sql("results", connection, index=False)
    monkeypatch.setenv("LAB_DB", f"sqlite:///{tmp_path / 'secret-place.db'}")
    config = federation({"query": "select id, x from results", "url_env": "LAB_DB"})
    for party in config["server"], config["clients"]["lab"]:
        party["predict_data"] = party["data"]
    with Trial(verbose=True) as trial:  # its processes must have the variable
        run = trial.run(config, out=tmp_path / "run", record=True)
        scored = trial.predict(config, model=run, out=tmp_path / "run" / "scores.csv")
    assert_as_pooled(run, [SIGNAL])
    assert run.predictions.join(scored, on="id")["prediction_right"].equals(run.predictions["prediction"])
    written = b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert b"LAB_DB" in written and b"secret-place" not in written + capfd.readouterr().err.encode()


def test_several_rows_a_person_train_as_their_mean(train):
    visits = pd.concat([lab(x=SIGNAL - NOISE), lab(x=SIGNAL + NOISE)[::-1]])
    assert_as_pooled(train(visits, settings={"clients.lab.duplicates": "aggregate"}), [SIGNAL])


def test_another_binary_file_is_named_as_such(train, tmp_path):
    (tmp_path / "lab.rds").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(DataError, match=r"^lab: lab.rds is a binary file") as refusal:
        train(tmp_path / "lab.rds")
    assert "encoding" not in str(refusal.value)


@pytest.mark.parametrize("ending", ["csv", "dta"])
def test_a_table_that_is_split_trains_as_what_its_columns_mean(trial, tmp_path, ending):
    table = lab(tenure=BANDS, member=MEMBERS, district=np.roll(DISTRICTS, 1), x=SIGNAL, y=LABELS)
    (pd.DataFrame.to_csv if ending == "csv" else pyreadstat.write_dta)(table, str(tmp_path / f"all.{ending}"))
    split = split_table(tmp_path / f"all.{ending}", tmp_path, labels=["y"], settings=TableSettings(id="id"), clients=1)
    assert any('"district"' in note and "leading zeros" in note for note in split.notes)
    assert any('"member" as free text' in note for note in split.notes)
    run = trial.run(as_lab(split), out=tmp_path / "run", report=False)
    assert_as_pooled(run, [*INDICATORS, *np.roll(INDICATORS, 1, axis=1), SIGNAL])


def test_a_table_without_a_header_is_refused_until_a_setting_keeps_its_first_row(train):
    text = pd.DataFrame({"id": range(ROWS), "x": SIGNAL}).to_csv(index=False, header=False)
    server = pd.DataFrame({"id": range(ROWS), "y": LABELS})
    with pytest.raises(DataError, match=r"^lab: .*header that is all numbers.*format.header = false"):
        train(text, server, {"clients.lab.id": "0"})
    run = train(text, server, {"clients.lab.id": "column_1", "clients.lab.format.header": False})
    assert_as_pooled(run, [SIGNAL], ids=np.arange(ROWS).astype(str))


def as_lab(split):
    """The usual name, whose process is running already."""
    config = load_config(split.config).model_dump(exclude_unset=True, exclude={"tls"})
    return {**config, "job": {"model": "linear", "baseline": False}, "clients": {"lab": config["clients"]["client1"]}}
