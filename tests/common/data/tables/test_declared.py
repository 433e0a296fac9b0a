"""What SPSS, Stata, SAS, Parquet and workbooks declare about a column is what it is read as."""

import io
from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from colonnade.splitting import split_table
from colonnade.trial.inputs import resolve
from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import Profile
from colonnade_common.errors import DataError

WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}
DAY, MOMENT = datetime(2021, 7, 1), datetime(2021, 7, 1, 13, 5, 9)


def since(origin, moment, **unit):
    return (moment - origin) / timedelta(**unit)


SPSS, SIXTY = datetime(1582, 10, 14), datetime(1960, 1, 1)


@pytest.fixture
def saved(tmp_path):
    """Write the column x to a file of SPSS, Stata or SAS."""

    def saved(ending, cells, **details):
        frame = pd.DataFrame({"id": [f"p{row}" for row in range(len(cells))], "x": np.array(cells, float)})
        WRITERS[ending](frame, str(tmp_path / f"lab.{ending}"), **{key: {"x": own} for key, own in details.items()})
        return tmp_path / f"lab.{ending}"

    return saved


@pytest.fixture
def parquet(tmp_path):
    def parquet(cells, name="lab.parquet", first=0, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        ids = [f"p{first + row}" for row in range(len(cells))]
        pq.write_table(pa.table({"id": ids, "x": cells}), tmp_path / name, **options)
        return tmp_path / name

    return parquet


def book(rows, **formats):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as workbook:
        sheet, style = workbook.add_worksheet(), workbook.add_format(formats)
        for line, row in enumerate(rows):
            sheet.write_row(line, 0, row, style)
    return content.getvalue()


@pytest.mark.parametrize(
    ("ending", "displays", "stored", "expected"),
    [
        ("sav", "MOYR8 QYR8 WKYR10 EDATE10 JDATE7", since(SPSS, DAY, seconds=1), DAY),
        ("sav", "DATETIME23.2 YMDHMS19", since(SPSS, MOMENT, seconds=1), MOMENT),
        ("xpt", "WORDDATE. MONYY7. yyq6. NLDATE20. EURDFDD10. E8601DA10. YEAR4.", since(SIXTY, DAY, days=1), DAY),
        ("xpt", "DTDATE9. E8601DZ26. NLDATM30. DATETIME22.3", since(SIXTY, MOMENT, seconds=1), MOMENT),
        ("dta", "%tdDD/NN/CCYY %tdnn/dd/CCYY %-tdMon_dd,_CCYY %dD_m_Y", since(SIXTY, DAY, days=1), DAY),
        ("dta", "%tc %tcCCYY-NN-DD_HH:MM", since(SIXTY, MOMENT, milliseconds=1), MOMENT),
        ("dta", "%tm %tmCCYY-NN", 61 * 12 + 6, DAY),
        ("dta", "%tq", 61 * 4 + 2, DAY),
        ("dta", "%th", 61 * 2 + 1, DAY),
        ("dta", "%tw", 61 * 52 + 26, datetime(2021, 7, 2)),
        ("dta", "%tm", -1, datetime(1959, 12, 1)),
        ("dta", "%ty %9.0g", 2021, 2021),
        ("sav", "WKDAY3 MONTH3", 5, 5),
    ],
)
def test_every_date_format_gives_its_date(read, saved, ending, displays, stored, expected):
    for display in displays.split():
        path = saved(ending, [stored, None], variable_format=display)
        assert read(path).features["x"].to_list() == [expected, None], display


def test_statas_whole_numbers_with_gaps_are_dates_too(read, tmp_path):
    frame = pd.DataFrame({"id": ["a", "b"], "x": pd.array([22462, None], object)})
    pyreadstat.write_dta(frame, str(tmp_path / "lab.dta"), variable_format={"x": "%td"})
    assert read(tmp_path / "lab.dta").features["x"].to_list() == [DAY, None]


def test_a_declared_date_matches_as_a_key_and_a_model_of_its_numbers_still_scores(read, saved):
    path = saved("dta", [since(SIXTY, DAY, days=1)], variable_format="%tdDD/NN/CCYY")
    assert read(path, id=["id", "x"]).ids.to_list() == read("id,x\np0,2021-07-01\n", id=["id", "x"]).ids.to_list()
    assert read(path, columns={"x": "number"}).features["x"].to_list() == [22462]


def assert_seconds(table, expected):
    assert table.features["x"].to_list() == pytest.approx(expected)
    assert table.describe_columns()["x"] == "number (a duration, in seconds)"
    assert "in seconds" in table.notes[-1]


@pytest.mark.parametrize(
    ("ending", "display", "unit"),
    [
        ("sav", "DTIME12", 1),
        ("sav", "TIME8", 1),
        ("xpt", "TIME8.", 1),
        ("xpt", "MMSS5.", 1),
        ("dta", "%tcHH:MM", 1000),
    ],
)
def test_a_duration_keeps_its_days_and_shows_its_unit(read, saved, ending, display, unit):
    seconds = [3600, 119 * 3600, -90.5]
    assert_seconds(read(saved(ending, np.multiply(seconds, unit), variable_format=display)), seconds)


def test_a_model_of_times_as_categories_still_scores(read, saved):
    path = saved("sav", [8 * 3600, 14.5 * 3600], variable_format="TIME5")
    assert read(path, columns={"x": "category"}).features["x"].to_list() == ["08:00:00", "14:30:00"]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_parquets_and_pandas_durations_are_seconds_in_every_unit(read, parquet, tmp_path, unit):
    lengths = [timedelta(days=2, seconds=1), timedelta(seconds=30)]
    assert_seconds(read(parquet(pa.array(lengths, pa.duration(unit)))), [172_801, 30])
    frame = pd.DataFrame({"id": ["a", "b"], "x": pd.to_timedelta(lengths).as_unit(unit)})
    assert_seconds(read(resolve({"server": {"data": frame}}, None, tmp_path).server.data), [172_801, 30])


def test_a_time_of_day_and_a_workbooks_hours_are_seconds(read, parquet):
    assert_seconds(read(parquet([time(0, 1), time(23, 0, 0, 500)])), [60, 82_800.0005])
    rows = [["id", "x"], ["a", 2.5], ["b", 0.25], ["c", "n/a"]]
    assert_seconds(read(book(rows, num_format="[h]:mm"), name="lab.xlsx"), [216_000, 21_600, None])


@pytest.mark.parametrize("int96", [True, False])
@pytest.mark.parametrize(
    "far", [datetime(9999, 12, 31), datetime.max, datetime.min, datetime(4712, 12, 31), datetime(2262, 4, 11)]
)
def test_a_far_off_timestamp_is_missing_with_a_note(read, parquet, far, int96):
    cells = pa.array([MOMENT, far, datetime(1650, 1, 1)], pa.timestamp("us"))
    table = read(parquet(cells, use_deprecated_int96_timestamps=int96, store_schema=False))
    assert table.features["x"].to_list() == [MOMENT, None, datetime(1650, 1, 1)]
    assert table.notes[0].startswith(f"Took {far.date()} as missing")


def test_a_date_past_the_calendar_is_missing(read, parquet, saved):
    infinities = pa.array([2**31 - 1, 1 - 2**31, 0], pa.date32())
    assert read(parquet(infinities)).features["x"].to_list() == [None, None, datetime(1970, 1, 1)]
    assert read(saved("dta", [1e9, 0], variable_format="%td")).features["x"].to_list() == [None, SIXTY]
    assert read("id,x\na,9999-12-31 23:59:59.999999\nb,2021-07-01\n").features["x"].to_list() == [None, DAY]


CHILDREN, NO_ANSWER = [0, 1, 2, 3, 8, 9], {8: "Don't know", 9: "Refused"}


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_labels_on_some_numbers_are_refused_until_a_setting_says_what_they_are(read, saved, ending):
    path = saved(ending, CHILDREN, variable_value_labels=NO_ANSWER)
    for role in {}, {"labels": ["x"]}:
        with pytest.raises(DataError, match=r""""x" has 8 "Don't know", 9 "Refused".*format.missing = .*not_missing"""):
            read(path, **role)
    table = read(path, format={"missing": ["Refused"], "not_missing": ["Don't know"]})
    assert table.features["x"].to_list() == [0, 1, 2, 3, 8, None]
    later = read("id,x\na,9\nb,2\n", columns={"x": "number"}, readings=Profile.fit(table).readings)
    assert later.features["x"].to_list() == [None, 2]
    assert read(path, format={"missing_in": {"x": ["8", "9"]}}).features["x"].to_list() == [0, 1, 2, 3, None, None]
    assert read(path, types={"x": "number"}).features["x"].to_list() == CHILDREN


def test_one_error_has_every_column_with_unclear_labels(read, tmp_path):
    frame = pd.DataFrame({"id": list("abc"), "x": [1.0, 2, 9], "age": [30.0, 60, 98]})
    labels = {"x": NO_ANSWER, "age": {98: "Don't know"}}
    pyreadstat.write_sav(frame, str(tmp_path / "lab.sav"), variable_value_labels=labels)
    with pytest.raises(DataError, match=r'"x" has 9 "Refused"; "age" has 98'):
        read(tmp_path / "lab.sav")


def test_a_nominal_column_holds_categories_though_a_label_is_lacking(read, saved):
    labels = {1: "north", 2: "south", 3: "west"}
    table = read(saved("sav", [1, 2, 3, 4], variable_value_labels=labels, variable_measure="nominal"))
    assert table.features["x"].to_list() == ["north", "south", "west", "4"]
    assert 'no label for "4"' in table.notes[0]
    with pytest.raises(DataError, match=r'types."x" = "category"'):
        read(saved("dta", [1, 2, 3, 4], variable_value_labels=labels))


def test_a_scale_with_named_ends_is_a_number_with_a_note(read, saved):
    table = read(saved("sav", [1, 2, 3, 4], variable_value_labels={1: "never", 5: "always"}))
    assert table.features["x"].to_list() == [1, 2, 3, 4]
    assert '1 "never", 5 "always"' in table.notes[0]


def test_a_transport_file_from_windows_asks_for_its_encoding(read, tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"id": ["a"], "x": ["Crohn#s"]}), str(tmp_path / "plain.xpt"))
    content = (tmp_path / "plain.xpt").read_bytes().replace(b"Crohn#s", b"Crohn\x92s")
    with pytest.raises(DataError, match=r'format.encoding = "cp1252"'):
        read(content, name="lab.xpt")
    assert read(content, name="lab.xpt", format={"encoding": "windows_1252"}).features["x"][0] == "Crohn\u2019s"


def test_bytes_are_text_in_the_tables_encoding_or_are_refused(read, parquet):
    assert read(parquet(["Zürich".encode(), None])).features["x"].to_list() == ["Zürich", None]
    assert read(parquet([b"Z\xfcrich"]), format={"encoding": "cp1252"}).features["x"].to_list() == ["Zürich"]
    for cell in b"Z\xfcrich", (7).to_bytes(4):
        with pytest.raises(DataError, match=r"bytes that are not utf-8 text.*format.encoding.*hexadecimal"):
            read(parquet([cell]), id="x")


def test_a_folder_is_read_as_its_parts_in_order_with_its_partitions(read, parquet, tmp_path):
    parquet([1, 2], "out/site=007/part.2.parquet")
    parquet([2.5], "out/site=007/part.10.parquet", first=2)
    parquet([None], "out/site=__HIVE_DEFAULT_PARTITION__/000000_0", first=4)
    parquet([4], "out/site=9%32/part.0.parquet", first=3)
    for name in "_SUCCESS", "site=007/.part.2.parquet.crc":
        (tmp_path / "out" / name).touch()
    table = read(tmp_path / "out")
    assert table.ids.to_list() == ["p0", "p1", "p2", "p3", "p4"]
    assert table.features.rows() == [(1, "007"), (2, "007"), (2.5, "007"), (4, "92"), (None, None)]


@pytest.mark.parametrize(
    ("other", "message"),
    [("_delta_log/0.json", "old versions"), ("part-1.csv", "part-1.csv.* not Parquet"), ("z.parquet", "only one of")],
)
def test_a_folder_that_is_not_one_whole_table_is_refused(read, parquet, tmp_path, other, message):
    folder = parquet([1], "out/part-0.parquet").parent
    (folder / other).parent.mkdir(exist_ok=True)
    frame = pl.DataFrame({"id": ["z"]})
    (frame.write_parquet if other.endswith("parquet") else frame.write_csv)(folder / other)
    with pytest.raises(DataError, match=message):
        read(folder)


def test_split_takes_a_folder_and_keeps_declared_categories(tmp_path):
    (tmp_path / "out").mkdir()
    frame = pl.DataFrame({"y": [0, 1] * 10, "ward": pl.Series(["1", "2", "3", "4"] * 5, dtype=pl.Categorical)})
    for part in range(2):
        frame.write_parquet(tmp_path / "out" / f"{part}.parquet")
    result = split_table(tmp_path / "out", tmp_path / "trial", labels=["y"], clients=1, settings=TableSettings())
    assert len(result.parties[0].rows) == 40 and 'ward = "category"' in result.config.read_text()


@pytest.mark.parametrize("weights", [["84,2", "65"], ["84,2 kg", "65 kg"], ["84,2", 65.5]])
def test_a_decimal_comma_in_one_text_column_settles_the_points_of_another(read, weights):
    content = book([["id", "days", "weight"], ["a", "750", weights[0]], ["b", "2.229", weights[1]]])
    assert read(content, name="lab.xlsx").features["days"].to_list() == [750, 2229]


def test_a_point_in_a_typed_files_text_needs_proof(read, parquet):
    for path in book([["id", "x"], ["a", "750"], ["b", "2.229"]]), parquet(["750", "2.229"]):
        with pytest.raises(DataError, match=r'"2.229" .* format.decimal'):
            read(path, name="lab.xlsx")
    assert read(parquet(["7.5", "2.229"])).features["x"].to_list() == [7.5, 2.229]
