"""Input past a limit is refused before it can fill the memory."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter

from colonnade_common.data.tables import features
from colonnade_common.errors import DataError

READ_UNDER_A_CAP = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import read_table
from colonnade_common.errors import DataError
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_table(path, TableSettings(id="id"), section="server")
    except DataError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_small_files_that_unpack_to_gigabytes_are_refused_under_a_cap_of_one(tmp_path):
    def repeated(name, start, piece, megabytes):
        member = gzip.compress(piece * (10**6 // len(piece)))
        (tmp_path / name).write_bytes(gzip.compress(start) + member * megabytes)

    repeated("header.csv.gz", b"id", b",a", 2000)
    repeated("quote.csv.gz", b'id,x\n1,"', b"a\n", 2000)
    repeated("wide.csv.gz", b"", b"a," * 499_999 + b"a\n", 2000)
    with xlsxwriter.Workbook(tmp_path / "corner.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "id")
        sheet.write(1_048_575, 16_383, 1)
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.infolist()[0].file_size = 2 * 10**9
    scipy.io.savemat(tmp_path / "sparse.mat", {"X": scipy.sparse.csc_matrix((10**6, 10**4)), "Y": np.zeros((1, 1))})

    ran = subprocess.run([sys.executable, "-c", READ_UNDER_A_CAP, tmp_path], capture_output=True, text=True, check=True)
    said = dict(line.split(" ", 1) for line in ran.stdout.splitlines())
    assert said.keys() == {path.name for path in tmp_path.iterdir()}
    assert all("limit" in message for message in said.values()), said


def test_too_many_categories_in_all_are_refused(read, monkeypatch):
    monkeypatch.setattr(features, "MAX_OUTPUTS", 5)
    with pytest.raises(DataError, match="more than 5 categories in all"):
        read("id,x,y\n1,a,a\n2,b,b\n3,c,c\n")
