"""numba's cache, damaged as a crash or a full disk would leave it."""

import errno
import runpy

import numba.core.caching
import numpy as np
import pytest

SOURCE = """
from numba import types
from colonnade_common.shares.compiling import compiled

@compiled((types.int64[::1],))
def double(values):
    values[0] *= 2
"""
DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "a block of zeros": lambda data: data[:200] + bytes(len(data[200:4000])) + data[4000:],
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load a kernel as a new process would, check it, and return whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loops.py").write_text(SOURCE)

    def load():
        kernel = runpy.run_path(str(tmp_path / "loops.py"), run_name="__main__")["double"]
        kernel(values := np.array([21], np.int64))
        assert values.tolist() == [42]
        return bool(kernel.stats.cache_hits)

    return load


@pytest.mark.parametrize("ending", ["nbi", "nbc", "sha256"])
def test_a_damaged_file_is_replaced(tmp_path, load, ending):
    assert [load(), load()] == [False, True]
    for damage in DAMAGE.values() if ending != "sha256" else [DAMAGE["empty"]]:
        [path] = tmp_path.rglob(f"*.{ending}")
        path.write_bytes(damage(path.read_bytes()))
        assert [load(), load()] == [False, True]


def test_a_full_disk_costs_only_the_cache(load, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.core.caching.Cache, "save_overload", full)
    assert [load(), load()] == [False, False]


def test_only_the_first_load_says_that_it_compiles(load, caplog):
    caplog.set_level("INFO")
    assert [load(), load()] == [False, True]
    assert caplog.text.count("Compiling") == 1
