import csv

import polars as pl

from colonnade_common.data.tables import write_csv

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "'=1", "'-1'", '=HYPERLINK("x","y")']
HARMLESS = ["-1.5", "+2", "007", "a=b", "'a", "<script>"]


def test_formulas_stay_text_and_read_back_unchanged(read, tmp_path):
    write_csv(pl.DataFrame({"=id": FORMULAS + HARMLESS, "x": -1.0}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == ["'=id", *(f"'{cell}" for cell in FORMULAS), *HARMLESS]
    assert read(tmp_path / "out.csv", id="=id").ids.to_list() == FORMULAS + HARMLESS
