"""What is opened is the nearest value of a grid, and never more than that grid's bits."""

import numpy as np
import pytest

from colonnade_common.numeric.grids import SHARE, SIZE, THREE_DIGITS, Digits, Steps
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.grid import Whole
from colonnade_common.shares.ring import NARROW, RingOverflowError
from colonnade_common.shares.values import Shared
from common.shares.harness import names, plain, real, run, scattered


def opened(grid, value, parties=2):
    what = Opening("figure", "server", "", grid)

    async def program(engine):
        return await engine.open(value(engine), to="server", what=what)

    found = run(program, names(parties), declared=[what]).results["server"]
    np.testing.assert_array_equal(found, plain(program, names(parties), declared=[what]))
    return found


def every_value(grid):
    first, last = grid.span
    return grid.values(np.arange(first, last + 1))


@pytest.mark.parametrize(
    "grid",
    [
        SHARE,
        Steps(-3, 5, per_unit=128),
        Digits(most=16, octaves=7),
        Digits(most=2.0**-3, octaves=3, significant=4, signed=False),
        Digits(most=2.0**30, octaves=3),
        THREE_DIGITS,
        SIZE,
    ],
)
@pytest.mark.parametrize("bits", [0, 12, 40])
def test_a_value_is_opened_as_the_nearest_on_its_grid(grid, bits):
    sizes = np.concatenate([2 ** np.random.default_rng(0).uniform(-20, 19, 100), 2.0 ** np.arange(-6, 20), [0]])
    x = np.ldexp(np.rint(np.ldexp([sizes, -sizes, sizes * (1 - 2**-12)], bits)), -bits)
    found, values = opened(grid, lambda engine: real(engine, x, bits)), every_value(grid)
    assert np.isin(found, values).all() and len(np.unique(values)) == len(values) <= 2**grid.bits
    above = np.searchsorted(values, x).clip(1, len(values) - 1)
    nearest = np.minimum(np.abs(values[above] - x), np.abs(values[above - 1] - x))
    assert (np.abs(found - x) <= nearest + 2.0**-36).all()


def test_three_digits_take_sixteen_bits():
    x = np.array([3.14159e-5, -2.71828, 1234567.0])
    assert opened(THREE_DIGITS, lambda engine: real(engine, x, 36), 3) == pytest.approx(x, rel=2**-10)
    assert (THREE_DIGITS.bits, SIZE.bits, SHARE.bits) == (16, 15, 10)


@pytest.mark.parametrize("grid", [SHARE, Whole(-3, 9), SIZE])
def test_narrow_shares_are_opened_too(grid):
    assert opened(grid, lambda engine: scattered(engine, [0, 1], ring=NARROW)).tolist() == [0, 1]


@pytest.mark.parametrize("grid", [Whole(0, 7), Steps(0, 1, per_unit=7), Digits(most=4, octaves=1, significant=2)])
def test_a_false_bound_lets_no_more_bits_out(grid):
    what = Opening("figure", "server", "", grid)

    async def program(engine):
        words = scattered(engine, np.random.default_rng(0).integers(-(2**60), 2**60, 2000))
        return await engine.open(Shared(engine, words.share, 0, 1), to="server", what=what)

    assert len(np.unique(run(program, names(2), declared=[what]).results["server"])) <= 2**grid.bits == 8
    with pytest.raises(RingOverflowError, match="a bug in Colonnade"):
        plain(program, declared=[what])
