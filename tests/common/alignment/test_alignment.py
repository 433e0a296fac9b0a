import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from colonnade_common.alignment.blinding import Blinder
from colonnade_common.alignment.ids import keyed_tags
from colonnade_common.alignment.matching import assign, locate


@pytest.mark.parametrize("seed", range(20))
def test_tags_find_the_rows_that_every_group_holds_and_give_each_one_supplier(seed):
    random = np.random.default_rng(seed)
    held = {name: random.permutation(60)[: random.integers(0, 60)].astype(str).tolist() for name in "sabc"}
    ids = pl.Series([*held["s"], None], dtype=pl.String)
    wanted, rows = keyed_tags(ids, b"key")
    positions = {
        name: locate(wanted, keyed_tags(pl.Series([None, *held[name]], dtype=pl.String), b"key")[0]) for name in "abc"
    }
    usable, supplied = assign(positions, [["a"], ["b", "c"]])
    expected = set(held["s"]) & set(held["a"]) & {*held["b"], *held["c"]}
    assert set(ids[rows[usable]]) == set(ids[rows[supplied["a"]]]) == expected
    assert set(ids[rows[supplied["b"]]]) == expected & set(held["b"])
    assert set(ids[rows[supplied["c"]]]) == expected - set(held["b"])


def test_points_match_only_once_both_sides_have_blinded_them():
    ids, first, second = pl.Series(["7", "007", "Zoë"]), Blinder(), Blinder()
    (ours, our_rows), (theirs, their_rows) = first.blind(ids), second.blind(ids)
    assert (locate(ours.view(np.uint64), theirs.view(np.uint64)) == -1).all()
    found = locate(second.blind_again(ours).view(np.uint64), first.blind_again(theirs).view(np.uint64))
    assert (their_rows[found] == our_rows).all()


@pytest.mark.parametrize("byte", [0, 255])
def test_bytes_that_are_no_point_are_refused(byte):
    with pytest.raises(ValueError, match="no point"):
        Blinder().blind_again(np.full((1, 32), byte, np.uint8))


def test_every_blinded_point_is_on_the_curve_so_its_twist_tells_nothing_of_an_id():
    prime = 2**255 - 19
    points, _ = Blinder().blind(pl.Series(map(str, range(100))))
    for u in (int.from_bytes(point.tobytes(), "little") for point in points):
        assert pow(u**3 + 486662 * u**2 + u, (prime - 1) // 2, prime) == 1  # Euler's criterion for a square


def test_blinding_needs_no_temporary_folder():
    """Hardened machines mount it `noexec`, so a library that is unpacked there cannot load."""
    program = (
        "import tempfile; tempfile.tempdir = '/no/such/folder'\n"
        "import polars, colonnade_common.alignment.blinding as blinding\n"
        "blinding.Blinder().blind(polars.Series(['7']))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
