"""Products that make their own room, against Python's integers; and the factors and claims that are refused."""

import numpy as np
import pytest

from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.comparisons import rounded
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.products import masked, multiply
from colonnade_common.numeric.ranking import median
from colonnade_common.numeric.room import joined, limbs, matrix_product, product, shortened_for, sum_in_parts
from colonnade_common.numeric.solving import inverse
from colonnade_common.shares.ring import RingOverflowError, on_grid
from colonnade_common.shares.values import concatenate, stack
from common.shares.harness import ANYTHING, computed, plain, real, scattered


def words(width, *shape, seed=0):
    most = 2**width - max(1, 2 ** (width - 51))
    drawn = np.random.default_rng(seed).integers(-most, most, shape)
    drawn.flat[:4] = most, -most, -1, 0
    return drawn


def alone(function):
    async def program(engine):
        return function(engine)

    return plain(program)


@pytest.mark.parametrize(("width", "limb", "count"), [(20, 20, 1), (21, 20, 2), (61, 31, 2), (61, 30, 3), (50, 13, 4)])
def test_limbs_are_short_and_add_up(width, limb, count):
    x = words(width, 50)

    async def program(engine):
        parts = await limbs(scattered(engine, x, bits=10), limb)
        assert len(parts) == count and max(part.checked().width for part in parts) <= limb
        return stack(parts).sum(0)

    assert (computed(program, 2) == x).all()


@pytest.mark.parametrize(("first", "second"), [(20, 20), (31, 31), (60, 12), (12, 60), (45, 45), (61, 61)])
@pytest.mark.parametrize("parties", [2, 3])
def test_products_of_any_width_are_right_to_their_last_bits(parties, first, second):
    x, y, drop = words(first, 6, 6), words(second, 6, 6, seed=1), max(first + second - 57, 3)

    async def program(engine):
        a, b = await masked(scattered(engine, x, bits=drop)), scattered(engine, y)
        return stack([await product(a, b, bits=0), await matrix_product(a, b, bits=0)]).checked()

    x_exact, y_exact = x.astype(object), y.astype(object)
    assert abs(computed(program, parties) - (np.stack([x_exact * y_exact, x_exact @ y_exact]) >> drop)).max() <= 3


def test_a_product_that_is_claimed_small_keeps_the_bits_that_its_terms_have_no_room_for():
    x, y = np.array([[2**55 + 5, -(2**55)]]), np.array([[2**40], [2**40]])

    async def program(engine):
        a, b = scattered(engine, x, bits=20), scattered(engine, y, bits=40)
        return (await matrix_product(a, b, bits=20, within=1024, because="the terms cancel")).checked()

    assert computed(program, 2).tolist() == [[5]]


@pytest.mark.parametrize("largest", [2**35, 2**60])
def test_a_cut_product_is_exact_where_it_fits_and_keeps_its_sign_elsewhere(largest):
    x = np.array([3, -5, largest, -largest])

    async def program(engine):
        return (
            await product(scattered(engine, x), scattered(engine, abs(x), bits=20), bits=20, clamped=True)
        ).checked()

    found = computed(program, 2)
    assert found[:2].tolist() == [9, -25] and found[2:] / 2.0**59 == pytest.approx([1, -1], abs=0.02)


def test_a_factor_gives_up_the_bits_that_a_sum_of_products_has_no_room_for():
    async def program(engine):
        x, y = real(engine, np.full(100, 0.75), 60), real(engine, np.full(100, 3.0), 20)
        return (await multiply(await shortened_for(x, y, terms=100), y)).sum().checked()

    assert computed(program, 2) / 2.0 ** plain(program).bits == [225]


@pytest.mark.parametrize("factor", [0.1, 1.5, np.array([1, 0.25])])
def test_a_star_takes_no_fraction(factor):
    with pytest.raises(TypeError, match="call `times`"):
        alone(lambda engine: engine.constant([1, 2], 20) * factor)


def test_a_factor_is_rounded_away_only_on_request():
    with pytest.raises(ValueError, match="round to 0 at 2 fractional bits"):
        alone(lambda engine: engine.constant([1, 2]).times([1, 0.1], 2))
    assert alone(lambda engine: engine.constant([1, 2]).times(on_grid([1, 0.1], 2), 2)).share.tolist() == [4, 0]


def test_a_false_claim_quotes_its_reason():
    with pytest.raises(RingOverflowError, match="it is a probability"):
        alone(lambda engine: engine.constant([2]).within(1, because="it is a probability"))
    assert alone(lambda engine: engine.constant([2]).with_bound(8, because="no batch is larger")).bound == 8


@pytest.mark.parametrize("extra_bits", [0, 12])
def test_columns_in_limbs_take_factors_of_any_width(extra_bits):
    random, layout = np.random.default_rng(0), Layout([["server"], ["c1"]], {"server": 2, "c1": 3})
    matrix = on_grid(random.normal(size=(40, 5)), 14 + extra_bits)
    right, left = on_grid(random.normal(size=(5, 2)) * 2**16, 30), on_grid(random.normal(size=(1, 40)), 44)

    async def program(engine):
        columns = await Limbed.share(
            engine,
            layout,
            lambda party, rows: matrix[rows, layout.spans[party]],
            rows=40,
            bits=14,
            extra_bits=extra_bits,
            reach=32,
            length=16,
        )
        v, signs = real(engine, left, 44), real(engine, np.sign(left[0]), 0)
        parts = [
            await columns.times(real(engine, right, 30)),
            await columns.premultiplied(v, bits=34),
            await columns.grams(v, bits=34),
            await columns.weighted(signs),
        ]
        return concatenate([(await rounded(part, 34)).reshape(-1) for part in parts])

    expected = matrix @ right, left @ matrix, matrix.T * left @ matrix, matrix * np.sign(left.T)
    assert computed(program, 3) / 2.0**34 == pytest.approx(np.concatenate(expected, None), abs=1e-9)


def test_a_sum_in_parts_drops_no_bit():
    x = words(61, 1000)

    async def program(engine):
        return await joined(await sum_in_parts(scattered(engine, x, bits=20)), 10)

    assert abs(computed(program, 2)[0] - (x.astype(object).sum() >> 10)) <= 1


def test_the_median_of_each_row():
    x = np.random.default_rng(0).integers(-4, 5, (30, 9))
    assert (computed(lambda engine: median(scattered(engine, x)), 3) == np.median(x, axis=1)).all()


@pytest.mark.parametrize(("least", "what"), [(2.0**-10, ANYTHING), (2.0**-43, ANYTHING), (2.0**-10, None)])
def test_an_inverse_over_a_wide_spectrum_is_right_along_every_axis(least, what):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    sizes = np.geomspace(least, 1.9, 8)

    async def program(engine):
        matrix = real(engine, axes * sizes @ axes.T, 58, bound=2)
        return await inverse(matrix, least=2.0**-44, most=2, error=1e-5, what=what)

    found = (axes * sizes**0.5).T @ np.ldexp(computed(program, 2), -plain(program).bits) @ (axes * sizes**0.5)
    assert found == pytest.approx(np.eye(8), abs=2e-3)
