"""However a table was saved, it reads as the clean one does, or the error names the cause."""

import csv
import gzip
import io
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables import limits, scan
from colonnade_common.data.tables.cells import SPACES
from colonnade_common.data.tables.formats import delimited, source_at
from colonnade_common.errors import DataError
from public_tables import credit, titanic, write_as_r_does

HEADER = ["id", "weight", "city", "seen"]
ROWS = [
    ["007", 70.5, "Zürich", datetime(2023, 1, 15)],
    ["7", None, 'Basel, "CH"', datetime(2023, 2, 3)],
    ["a8", -1234.25, "Zürich", None],
    ["b9", 64.0, None, datetime(2022, 11, 30)],
]


def saved(separator=",", *, number=str, date="%Y-%m-%d", missing="", header=HEADER, **dialect):
    def spell(cell):
        if cell is None:
            return missing
        return cell.strftime(date) if isinstance(cell, datetime) else number(cell) if isinstance(cell, float) else cell

    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, **{"lineterminator": "\n", **dialect})
    writer.writerows(filter(None, [header, *([spell(cell) for cell in row] for row in ROWS)]))
    return text.getvalue()


def workbook(sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return content.getvalue()


def rows_of(table):
    return [[id_, *row] for id_, row in zip(table.ids, table.features.rows(), strict=True)]


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


CLEAN = saved()
SAVED = {
    "clean": CLEAN,
    "tabs": saved("\t"),
    "bars": saved("|"),
    "semicolons": saved(";"),
    "german": saved(";", number=german, date="%d.%m.%Y"),
    "quoted decimal commas": saved(number=german),
    "thousands": saved(number="{:,}".format),
    "accounting": saved(number=lambda value: f"${value}" if value > 0 else f"(${-value:,})"),
    "american dates": saved(date="%m/%d/%Y 12:00 AM"),
    "month names": saved(date="%d %B %Y"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "windows": "\ufeff" + saved(lineterminator="\r\n"),
    "old mac": saved(lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Laboratory export, March\n\n" + CLEAN,
    "padded title": "Laboratory export,,,\nPrinted,2024-03-01,,\n,,,\n" + CLEAN,
    "excel's hint": "sep=;\n" + saved(";"),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "stray spaces": saved("\t").replace("\t", "\u00a0\t "),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    **{f"missing as {word}": saved(missing=word) for word in ("NA", "?", "\t?", "n/a", "NULL", "#N/A", "--", "NaN")},
}


@pytest.mark.parametrize("way", SAVED)
def test_text_files_read_alike(read, way):
    table = read(SAVED[way])
    assert table.features.columns == HEADER[1:]
    assert rows_of(table) == ROWS


def test_other_formats_read_alike(read, tmp_path):
    pd.DataFrame(ROWS, columns=HEADER).to_parquet(tmp_path / "pandas.parquet")
    titled = [["Laboratory export"], [], HEADER, ROWS[0], [], *ROWS[1:]]
    assert rows_of(read(tmp_path / "pandas.parquet")) == ROWS
    assert rows_of(read(gzip.compress(CLEAN.encode()), name="lab.csv.gz")) == ROWS
    assert rows_of(read(workbook({"Read me": [["Ask the lab"]], "March": titled}), name="lab.XLSX")) == ROWS


def test_a_workbook_keeps_every_digit(read):
    table = read(workbook({"a": [["id", "x"], [123456789012345, 1.23456789012e-7], [2, 1 / 3]]}), name="lab.xlsx")
    assert rows_of(table) == [["123456789012345", 1.23456789012e-7], ["2", 1 / 3]]


def test_one_of_several_sheets_must_be_named(read):
    content = workbook({"March": [HEADER, ROWS[0]], "April": [HEADER, *ROWS]})
    with pytest.raises(DataError, match=r'"March", "April"\. .* format\.sheet'):
        read(content, name="lab.xlsx")
    assert rows_of(read(content, name="lab.xlsx", format={"sheet": "April"})) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_a_setting_and_never_a_guess(read, encoding):
    with pytest.raises(DataError, match=r"not utf-8 text.*format\.encoding .* \[clients\.lab\]"):
        read(CLEAN.encode(encoding))
    assert rows_of(read(CLEAN.encode(encoding), format={"encoding": encoding})) == ROWS


def test_a_file_without_a_header_is_read_when_the_settings_say_so(read):
    assert rows_of(read(saved(header=None), id="column_1", format={"header": False})) == ROWS
    with pytest.raises(DataError, match=r"format\.header = false"):
        read("1,2,3\n4,5,6\n")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "lab.csv", "is empty"),
        ("id,x\n", "lab.csv", "no rows of data"),
        ("id,x,y\n1,2,3\n\n4,5\n6,7,8\n", "lab.csv", "2 cells at line 4, and 3 columns"),
        ("id,x\n1,2\n3,4\n5,6,7\n8,9\n", "lab.csv", "3 cells at line 4"),
        ('id,x\n1,a\n2,"b\n3,c\n', "lab.csv", "quote at line 3 that is never closed"),
        ("id,x\n1,2\n3,4\nTotal,6\n", "lab.csv", r'totals \("Total" at line 4\)'),
        ("id,x,x\n1,2,3\n", "lab.csv", 'name "x" on both column 2 and column 3'),
        ("ids,x\n1,2\n", "lab.csv", 'no column "id" .* Did you mean "ids"'),
        # The header's time is in the test's name, which every worker must collect alike.
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "lab.csv.gz", "cannot be read"),
        (CLEAN, "lab.parquet", "cannot be read as Parquet"),
        (CLEAN, "lab.xlsx", "cannot be read as a workbook"),
        (CLEAN, "lab.mat", "cannot be read as a MATLAB file"),
        ("0.5,1e-3,NA\n1,2,3\n", "lab.csv", "header that is all numbers .* format.header = false"),
        (",".join(f"c{n}" for n in range(limits.MAX_COLUMNS + 1)), "lab.csv", "the limit is 50,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, name, message):
    with pytest.raises(DataError, match=f"^{name} .*{message}"):
        read(content, name=name)


def test_excels_hint_names_the_separator(read):
    assert rows_of(read("sep=,\nid,a;b;c\n1,x;y;z\n2,x;y;z\n")) == [["1", "x;y;z"], ["2", "x;y;z"]]
    assert rows_of(read('"sep=:"\r\nid:x\r\na:1\r\n')) == [["a", 1]]


@pytest.mark.parametrize("cell", ["word " * 100_000, "a line, of a letter\n" * 30_000], ids=["long", "many lines"])
def test_a_long_quoted_cell_is_a_cell(read, cell):
    table = read(f'id,note,x\na,"{cell}",1\nb,short,2\n', text=["note"])
    assert (table.text["note"][0], table.features["x"].to_list()) == (cell.strip(), [1, 2])


def test_a_quote_may_follow_a_space_or_stand_within_a_cell(read):
    assert rows_of(read('id, x\na, "b, c"\nd, 5" pipe\n')) == [["a", "b, c"], ["d", '5" pipe']]


def test_numbers_can_be_names(read):
    assert read("0,1,2\na,5,6\n", id="0").features.rows() == [(5, 6)]
    assert read("7,2001\na,5\n", id="7", format={"skip_rows": 0}).features.columns == ["2001"]


@pytest.mark.parametrize(
    "content",
    [
        workbook({"a": [HEADER]}),
        gzip.compress(CLEAN.encode() * 9, mtime=0),
        b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n",
        b"SQLite format 3\0\x10\0\x01\x01\0@  \0\0\0\x02",
        np.random.default_rng(0).bytes(500),
    ],
    ids=["zip", "gzip", "pdf", "sqlite", "noise"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_binary_file_is_named_as_such(read, content, encoding):
    with pytest.raises(DataError, match="is a binary file") as caught:
        read(content, name="lab.dat", format={"encoding": encoding})
    assert "encoding" not in str(caught.value)


@pytest.mark.parametrize("name", ["*", "^x.*$", "column_0", "a.b", "count", "=1+1"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_name_is_never_taken_for_a_pattern(read, tmp_path, name, suffix):
    frame = pd.DataFrame({"id": ["a", "b", "b"], name: [1.0, 2.0, 3.0], "x": ["u", "v", "w"]})
    getattr(frame, f"to_{suffix}")(tmp_path / f"lab.{suffix}", index=False)
    table = read(tmp_path / f"lab.{suffix}", duplicates="first")
    assert table.features.to_dict(as_series=False) == {name: [1, 2], "x": ["u", "v"]}


@pytest.mark.parametrize("seed", range(8))
def test_awkward_cells_and_their_lines_survive_any_block_size(read, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", int(random.integers(1, 400)))
    words = random.choice(["a", "b,c", 'd"e', '"', "f\ng", "h;i", "j\n\nk"], 60).tolist()
    numbers = random.normal(size=60).tolist()
    text = io.StringIO()
    csv.writer(text).writerows([["id", "word", "x"], *zip(range(60), words, numbers, strict=True)])
    table = read(text.getvalue())
    assert table.features.to_dict(as_series=False) == {"word": words, "x": numbers}
    with pytest.raises(DataError, match=f'"oops" at line {text.getvalue().count(chr(10)) + 1} '):
        read(text.getvalue() + "60,a,oops\r\n")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_large_table_is_held_as_float32(read, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(scan, "MAX_FLOAT64_CELLS", 500)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1000)
    values = np.random.default_rng(0).normal(size=(300, 3))
    getattr(pl.DataFrame(values).with_row_index("id"), f"write_{suffix}")(tmp_path / f"lab.{suffix}")
    features = read(tmp_path / f"lab.{suffix}").features
    assert features.dtypes == [pl.Float32] * 3
    np.testing.assert_array_equal(features.to_numpy(), values.astype(np.float32))


@pytest.mark.parametrize(
    ("file", "key"),
    [
        ("medical/kidney_disease.csv", "id"),
        ("medical/TCGA_GBM_LGG_Mutations_all.csv", "Case_ID"),
        ("ptbxl/ptbxl_database.csv", "ecg_id"),
    ],
)
def test_published_files_read_as_pandas_reads_them(read, shared_data, file, key):
    assert_read_as_by_pandas(read, shared_data / file, key)


@pytest.mark.parametrize("table", [titanic, credit])
def test_files_from_r_read_as_pandas_reads_them(read, tmp_path, table):
    assert_read_as_by_pandas(read, write_as_r_does(table(), tmp_path / "lab.csv"), "")


def assert_read_as_by_pandas(read, path, key):
    table = read(path, id=key)
    expected = pd.read_csv(path, na_values=["\t?", "--"])
    assert table.id_columns.columns == [key]
    assert table.ids.to_list() == expected[key or "Unnamed: 0"].astype(str).to_list()
    for name in expected.select_dtypes("number").columns.drop([key or "Unnamed: 0", "patient_id"], errors="ignore"):
        np.testing.assert_array_equal(table.features[name].to_numpy(), expected[name])
    for column in table.features:
        if isinstance(column.dtype, pl.Categorical):
            assert column.n_unique() == expected[column.name].astype("string").str.strip().nunique(dropna=False)


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_any_mix_of_quotes_gives_the_cells_and_lines_of_the_standard_library(tmp_path, separator):
    random, form, compared = np.random.default_rng(0), FormatSettings(separator=separator, skip_rows=0), 0
    pieces = ["a", "b c", "", '5" x', '"q"', ' "q"', '"q" r', '""', '"""', f'"u{separator}v"', '"u\nv"', '"', "\x00"]
    for _ in range(400):
        text = "".join(separator.join(random.choice(pieces, 3)) + "\n" for _ in range(2))
        (tmp_path / "lab.csv").write_text(separator.join("xyz") + "\n" + text)
        reader = csv.reader(io.StringIO(text + "end"), delimiter=separator, skipinitialspace=True)
        records, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        rows = [[cell.strip(SPACES) for cell in row] for row in records[:-1]]
        expected = [(end + 2, row) for end, row in zip((0, *ends), rows, strict=False) if any(row)]
        if records[-1] != ["end"] or any(len(row) < 3 or any(row[3:]) for _, row in expected):
            with pytest.raises(DataError, match=r"never closed|cells? at line"):
                list(source_at(tmp_path / "lab.csv", form, None).blocks(range(3)))
            continue
        found = [
            (line, [cell.strip(SPACES) for cell in cells])
            for block in source_at(tmp_path / "lab.csv", form, None).blocks(range(3))
            for line, *cells in zip(block.lines, *block.columns, strict=True)
        ]
        assert found == [(line, row[:3]) for line, row in expected], text
        compared += 1
    assert compared > 50


@pytest.mark.parametrize("gap", ["", " "])
def test_leading_zeros_mark_a_code_with_or_without_a_space_before_them(read, gap):
    table = read("id,code,share\n" + "".join(f"p{row},{gap}0{row % 3}120,{gap}0.{row}\n" for row in range(30)))
    assert table.describe_columns() == {"id": "ID", "code": "category (codes with leading zeros)", "share": "number"}
