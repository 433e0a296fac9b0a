import datetime
import os
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import wfdb

from colonnade_client.site.approval import approve_pending
from colonnade_client.site.lock import Lock, delete_ended
from colonnade_client.site.tables import read_own
from colonnade_common.data.tables.copies import table_digest
from colonnade_common.errors import DataError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.jobs.register import Register
from colonnade_common.jobs.study import today
from colonnade_common.jobs.terms import Terms
from colonnade_common.storage.ledger import Ledger

TABLE = """id,weight,seen,grade,postcode,record
A,70 kg,2020-01-31,II,SECRET,0
B,,2021-02-03,I,SECRET,1
C,81 kg,,II,SECRET,1
"""
TERMS = Terms(
    asked_by="s",
    purpose="",
    parties=["lab"],
    outcome="y",
    task="binary",
    until=today(),
    shown={role: {"kinds": []} for role in ("server", "client", "helper")},
)


def approved(folder, **settings):
    (folder / "lab.csv").write_text(TABLE)
    site = ClientSettings(data=folder / "lab.csv", id="id", exclude=["postcode"], **settings)
    register = Register(Ledger(folder / "ledger.jsonl"))
    register.file("proposed", "ill", TERMS, party="lab", file=None)
    approve_pending(register, "ill", site)
    return register, site, Lock(**register.study("ill").approved[""].entry["lock"])


def test_the_copy_is_the_table_as_it_was_read_even_once_the_file_is_gone(tmp_path):
    register, site, lock = approved(tmp_path)
    original = read_own(site, "lab")
    site.data.write_text(TABLE)
    assert not lock.read(register, site, "lab")[1]
    site.data.unlink()
    copy, changed = lock.read(register, site, "lab")
    assert changed and copy.ids.equals(original.ids) and copy.readings == original.readings
    assert copy.features.rows(named=True) == original.features.rows(named=True)
    assert [kind.base_type() for kind in copy.features.dtypes] == [pl.Float64, pl.Datetime, pl.Categorical, pl.Float64]
    assert not any(b"SECRET" in path.read_bytes() for path in lock.folder(register).iterdir())


def test_tables_differ_in_their_digests_whatever_their_cells_hold(tmp_path):
    table = read_own(approved(tmp_path)[1], "lab")
    one, other = (replace(table, text=pl.DataFrame({"y": cells})) for cells in (["a\0a", "a", "b"], ["a", "a\0a", "b"]))
    assert table_digest(one) != table_digest(other)


def test_a_damaged_copy_is_refused(tmp_path):
    register, site, lock = approved(tmp_path)
    (lock.folder(register) / "features.arrow").write_bytes(b"ARROW1")
    with pytest.raises(DataError, match="missing or damaged"):
        lock.read(register, site, "lab")


@pytest.mark.parametrize("source", ["array", "folder"])
def test_changed_signal_files_are_refused(tmp_path, source):
    def write(level):
        np.save(tmp_path / "all.npy", np.full((2, 1, 8), level))
        for name in "01":
            samples = np.full((8, 1), level)
            wfdb.wrsamp(
                name, 100, ["mV"], ["I"], d_signal=samples, fmt=["16"], adc_gain=[1], baseline=[0], write_dir=tmp_path
            )

    write(1)
    place = tmp_path / "all.npy" if source == "array" else tmp_path
    register, site, lock = approved(tmp_path, signal={"column": "record", source: place})
    assert lock.read(register, site, "lab")[0].text["record"].to_list() == ["0", "1", "1"]
    headers = {path: path.read_bytes() for path in tmp_path.glob("*.hea")}
    write(2)
    for path, header in headers.items():  # their checksums would give the change away
        path.write_bytes(header)
    with pytest.raises(DataError, match="signal files have changed"):
        lock.read(register, site, "lab")


def test_a_copy_goes_after_the_last_day_and_so_does_one_that_a_kill_left(tmp_path, monkeypatch):
    register, _, lock = approved(tmp_path)
    left, fresh = (lock.folder(register).with_name(digit * 32) for digit in "01")
    for folder in left, fresh:
        folder.mkdir()
    os.utime(left, (0, 0))
    delete_ended(register)
    assert set(left.parent.iterdir()) == {lock.folder(register), fresh}
    monkeypatch.setattr("colonnade_common.jobs.register.today", lambda: today() + datetime.timedelta(1))
    delete_ended(register)
    assert list(left.parent.iterdir()) == [fresh]
