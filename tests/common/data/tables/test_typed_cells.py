"""A cell that a file stores as a number or a date keeps that value."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from colonnade.trial.inputs import resolve
from colonnade_common.errors import DataError
from common.data.tables.test_files import workbook

WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize("form", [{}, {"decimal": ","}])
def test_a_workbooks_number_is_not_parsed_again(read, form):
    content = workbook({"a": [["id", "x", "y"], ["a", 1.234, 1.234], ["b", "2,5", "2,5"], ["c", "n/a", 3]]})
    table = read(content, name="lab.xlsx", labels=["y"], format=form)
    assert table.features["x"].to_list() == [1.234, 2.5, None]
    assert table.label_numbers["y"].to_list() == [1.234, 2.5, 3]


def test_a_workbooks_id_of_16_digits_must_be_text(read):
    assert read(workbook({"a": [["id"], [7], ["7000000000060001"]]}), name="lab.xlsx").ids[1] == "7000000000060001"
    with pytest.raises(DataError, match=r"at row 4.*rounded"):
        read(workbook({"a": [[], ["id"], ["A7"], [7000000000060001]]}), name="lab.xlsx")


@pytest.mark.parametrize("period", ["D", "W", "W-WED", "M", "Q", "Q-MAR", "Y", "Y-JUN", "h"])
def test_a_pandas_period_is_its_start(read, tmp_path, period):
    periods = pd.period_range("1969-11-20", periods=4, freq=period)
    pd.DataFrame({"id": list("abcd"), "x": periods}).to_parquet(tmp_path / "lab.parquet")
    assert read(tmp_path / "lab.parquet").features["x"].to_list() == list(periods.start_time)


def test_pandas_intervals_and_categories_are_categories(read, tmp_path):
    frame = pd.DataFrame({"id": ["a", "b"], "band": pd.interval_range(0, 20, 2), "ward": pd.Categorical(["1", "2"])})
    frame.to_parquet(tmp_path / "lab.parquet")
    assert read(tmp_path / "lab.parquet").features.rows() == [("(0, 10]", "1"), ("(10, 20]", "2")]


def test_a_pandas_index_is_a_column_only_if_it_has_a_name(read, tmp_path):
    pd.DataFrame({"x": [0.5, 1.5]}, pd.RangeIndex(5, 9, 2, name="id")).to_parquet(tmp_path / "lab.parquet")
    assert read(tmp_path / "lab.parquet").ids.to_list() == ["5", "7"]
    index = pd.MultiIndex.from_arrays([["a", "b"], [3, 8], [9, 4]], names=["id", None, None])
    pd.DataFrame({"x": [0.5, 1.5]}, index).to_parquet(tmp_path / "lab.parquet")
    assert read(tmp_path / "lab.parquet").features.columns == ["x"]


def test_a_data_frames_cells_keep_their_types(read, tmp_path):
    frame = pd.DataFrame(
        {
            "id": pd.array([2**60 + 1, None], "Int64"),
            "mixed": [1.234, "2,5"],
            "money": [Decimal("1.234"), None],
            "nullable": pd.array([1.234, None], "Float64"),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "band": pd.cut([1, 9], [0, 5, 10]),
        }
    )
    table = read(resolve({"server": {"data": frame}}, None, tmp_path).server.data, format={"decimal": ","})
    assert table.ids.to_list() == [str(2**60 + 1), None]
    assert table.features.rows() == [
        (1.234, 1.234, 1.234, datetime(2024, 1, 1), "(0, 5]"),
        (2.5, None, None, datetime(2024, 2, 1), "(5, 10]"),
    ]


@pytest.mark.parametrize("ending", WRITERS)
def test_files_of_statistics_programs_read_as_they_were_written(read, tmp_path, ending):
    columns = {"id": [7.0, 8.0], "x": [1.234, np.nan], "city": ["Bern", ""], "seen": [date(2024, 1, 31), None]}
    WRITERS[ending](pd.DataFrame(columns), str(tmp_path / f"lab.{ending}"))
    table = read(tmp_path / f"lab.{ending}")
    assert table.ids.to_list() == ["7", "8"]
    assert table.features.rows() == [(1.234, "Bern", datetime(2024, 1, 31)), (None, None, None)]


def test_value_labels_make_categories_and_declared_missing_values_hold(read, tmp_path):
    frame = pd.DataFrame({"id": list("abc"), "ward": [1.0, 2.0, 9.0], "pain": [0.0, 5.0, 10.0]})
    labels = {"ward": {1: "east", 2: "west", 9: "refused"}, "pain": {0: "none", 10: "worst"}}
    pyreadstat.write_sav(frame, str(tmp_path / "lab.sav"), variable_value_labels=labels, missing_ranges={"ward": [9]})
    assert read(tmp_path / "lab.sav").features.rows() == [("east", 0), ("west", 5), (None, 10)]
    assert read(tmp_path / "lab.sav", types={"ward": "number"}).features["ward"].to_list() == [1, 2, None]


def test_an_id_in_statas_float_is_refused(read, tmp_path):
    pd.DataFrame({"id": np.array([123456789], np.float32)}).to_stata(tmp_path / "lab.dta", write_index=False)
    with pytest.raises(DataError, match="rounded"):
        read(tmp_path / "lab.dta")


@pytest.mark.parametrize(
    ("ending", "program"), [("sav", "SPSS"), ("dta", "Stata"), ("sas7bdat", "SAS"), ("xpt", "SAS")]
)
def test_a_damaged_file_is_named_by_its_program(read, ending, program):
    with pytest.raises(DataError, match=f"cannot be read as a file of {program}"):
        read("id,x\n1,2\n" * 200, name=f"lab.{ending}")
