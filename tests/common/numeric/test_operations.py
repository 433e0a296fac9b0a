"""Each operation equals plain integers exactly, at the edges of its range, for 2, 3 and 5 parties."""

import numpy as np
import pytest

from colonnade_common.numeric import borrows, columns
from colonnade_common.numeric.binary import binary, xor_of_marked
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.columns import BitColumns, Columns, Layout
from colonnade_common.numeric.comparisons import absolute, below, clamp, floors_of, rounded, total, truncate
from colonnade_common.numeric.lookups import look_up, one_hot
from colonnade_common.numeric.products import both, dot, masked, matmul, multiply, number, powers, where
from colonnade_common.numeric.ranking import arg_max, top
from colonnade_common.shares import matrices
from colonnade_common.shares.ring import NARROW, WIDE
from colonnade_common.shares.values import Shared, concatenate, stack
from common.shares.harness import computed, names, scattered, scattered_bits

pytestmark = pytest.mark.parametrize(
    ("parties", "round_bytes"), [(2, 0), (2, 1 << 18), (3, 1 << 30), (5, 0), (5, 1 << 18)]
)


@pytest.fixture(autouse=True)
def gates(round_bytes, monkeypatch):
    """What a round is worth decides between narrow gates, wide ones, and wide ones that give numbers."""
    monkeypatch.setattr(borrows, "ROUND_BYTES", round_bytes)


def edgy(width, count=200, seed=0):
    """Return integers within ±2^width: the extremes, each power of two and its neighbours, and random ones."""
    most = 2**width - max(1, 2 ** (width - 51))  # a bound is a float
    edges = [sign * (2**bit + step) for bit in range(width) for step in (-1, 0, 1) for sign in (-1, 1)]
    drawn = np.random.default_rng(seed).integers(-most, most + 1, count)
    return np.clip(np.array([0, most, -most, *edges, *drawn], np.int64), -most, most)


@pytest.mark.parametrize(("ring", "width"), [(WIDE, 31), (NARROW, 15)])
def test_products_cell_by_cell(parties, ring, width):
    x, y = edgy(width), edgy(width, seed=1)[::-1]
    found = computed(lambda e: multiply(scattered(e, x, ring=ring), scattered(e, y, ring=ring)), parties)
    assert found.tolist() == (x * y).tolist()


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 13, 3), (5, 6, 9), (3, 2, 1100)])
@pytest.mark.parametrize("ring", [WIDE, NARROW])
def test_matrix_products(parties, shape, ring):
    random = np.random.default_rng(0)
    x, y = random.integers(-5000, 5000, shape[:2]), random.integers(-5000, 5000, shape[1:])

    async def program(engine):
        a, b = await engine.together(masked(scattered(engine, x, ring=ring)), masked(scattered(engine, y, ring=ring)))
        return stack([await matmul(a, b), await dot(a[:, :, None], b[None], axis=1)])

    assert (computed(program, parties) == x @ y).all()


def test_powers(parties):
    x = edgy(15)

    async def program(engine):
        return stack(await powers(scattered(engine, x), 4))

    assert computed(program, parties).tolist() == [(x**k).tolist() for k in range(1, 5)]


def test_bits_times_bits_and_shares(parties):
    x = edgy(62)
    p, q = np.random.default_rng(0).integers(2, size=(2, len(x)))
    assert (computed(lambda e: both(scattered_bits(e, p), ~scattered_bits(e, q)), parties) == p & 1 - q).all()
    assert (computed(lambda e: number(scattered_bits(e, p), NARROW), parties) == p).all()
    assert (computed(lambda e: where(scattered_bits(e, p), scattered(e, x)), parties) == p * x).all()


@pytest.mark.parametrize("count", [1, 2, 4, 5, 9, 12, 16, 17, 70])
def test_the_and_of_many_bits(parties, count):
    bits = np.vstack([np.ones(count, int), 1 - np.eye(count, dtype=int), np.zeros(count, int)])
    assert computed(lambda e: all_of(scattered_bits(e, bits)), parties).tolist() == [1] + [0] * (count + 1)


@pytest.mark.parametrize(("ring", "width"), [(WIDE, w) for w in (1, 3, 7, 14, 15, 31, 46, 62)] + [(NARROW, 30)])
def test_less_than(parties, ring, width):
    x = edgy(width)
    for thresholds in [0], [0, 1, -1, 2 ** (width - 1), -(2**width), 2**width, 2**62, 0.5]:
        found = computed(lambda e, t=thresholds: below(scattered(e, x, ring=ring), t), parties)
        assert found.tolist() == [[int(value < threshold) for value in x.tolist()] for threshold in thresholds]


@pytest.mark.parametrize(
    ("source", "target", "width"),
    [(WIDE, WIDE, 62), (WIDE, WIDE, 38), (WIDE, WIDE, 6), (WIDE, NARROW, 30), (NARROW, NARROW, 30), (NARROW, WIDE, 22)],
)
def test_truncation_is_a_true_floor(parties, source, target, width):
    x, dropped = edgy(width), [0, 1, 3, 4, 5, 16, 17, width - 1, width, 63]

    async def program(engine):
        results = await engine.each(truncate(scattered(engine, x, bits=f, ring=source), 0, target) for f in dropped)
        return stack([result.checked() if result.width < width else result for result in results])

    assert computed(program, parties).tolist() == [[value >> f for value in x.tolist()] for f in dropped]


def test_rounding_goes_to_the_nearest(parties):
    x = edgy(40)
    assert (computed(lambda e: rounded(scattered(e, x, bits=12), 2), parties) == (x + 512) >> 10).all()


def test_a_value_far_below_the_step_rounds_to_zero(parties):
    assert not computed(lambda e: rounded(scattered(e, edgy(40), bits=80), 2), parties).any()


def test_absolute_values(parties):
    x = edgy(40)
    assert (computed(lambda e: absolute(scattered(e, x, bits=12), 2), parties) == abs((x + 512) >> 10)).all()


def test_a_sum_makes_room_for_itself(parties):
    x = np.full(1000, 2**61)

    async def program(engine):
        return await rounded(await total(scattered(engine, x, bits=61)), 0)

    assert computed(program, parties).tolist() == [1000]


@pytest.mark.parametrize(("ring", "width"), [(WIDE, 62), (NARROW, 30)])
def test_clamping(parties, ring, width):
    x = edgy(width)
    found = computed(lambda e: clamp(scattered(e, x, bits=3, ring=ring), -16, 2), parties)
    assert (found == x.clip(-128, 16)).all()


@pytest.mark.parametrize(("ring", "width"), [(WIDE, 61), (NARROW, 29)])
def test_clamping_and_rounding_at_once(parties, ring, width):
    x = np.r_[edgy(width), np.arange(-150, 40)]
    found = computed(lambda e: clamp(scattered(e, x, bits=3, ring=ring), -16, 2, bits=1), parties)
    assert (found == ((x + 2) >> 2).clip(-32, 4)).all()


@pytest.mark.parametrize(("width", "drops"), [(61, [39, 54]), (61, [0, 7]), (22, [5, 20]), (18, [17]), (4, [3, 9])])
@pytest.mark.parametrize("premasked", [False, True])
def test_one_opening_gives_floors_and_ranges(parties, width, drops, premasked):
    x, ranges = edgy(width), [(-np.inf, 0), (-3, 2 ** (width - 1)), (-(2**width), 1), (8, np.inf), (2**62, np.inf)]

    async def program(engine):
        shared = scattered(engine, x)
        value = await masked(shared) if premasked else shared
        floors, on = await floors_of(value, [-drop for drop in drops], WIDE, ranges=ranges, nudge=1)
        return concatenate([stack([floor.scaled(floor.bits) for floor in floors]), on.number()])

    floors = [[value + 1 >> drop for value in x.tolist()] for drop in drops]
    inside = [[int(low <= value + 1 < high) for value in x.tolist()] for low, high in ranges]
    assert computed(program, parties).tolist() == floors + inside


@pytest.mark.parametrize("bits", [[], [0]])
def test_ranges_beyond_the_bound_need_no_comparison(parties, bits):
    async def program(engine):
        ranges = [(64, np.inf), (-np.inf, -64), (-64, 64)]
        return (await floors_of(scattered(engine, np.arange(-3, 4)), bits, WIDE, ranges=ranges))[1].number()

    assert computed(program, parties).tolist() == [[0] * 7, [0] * 7, [1] * 7]


def test_every_width_is_compared_and_truncated_exactly(parties):
    """Each width has its own digits and gates."""
    values = {width: edgy(width, 20) for width in range(1, 63)}

    async def both_ways(x):
        return concatenate([(await number(await below(x, [0])))[0], await truncate(x, 0)])

    async def program(engine):
        return concatenate(await engine.each(both_ways(scattered(engine, x, bits=w - 1)) for w, x in values.items()))

    expected = np.concatenate([np.r_[x < 0, x >> width - 1] for width, x in values.items()])
    assert (computed(program, parties) == expected).all()


def test_looking_up(parties):
    x, table = edgy(62), np.random.default_rng(0).integers(0, 2**62, (2, 64)).astype(np.uint64)

    async def program(engine):
        found = Shared(engine, await look_up(scattered(engine, x), table), 0, 2.0**62)
        return concatenate([found, (await one_hot(scattered(engine, x), 8, WIDE)).T])

    found = computed(program, parties)
    assert (found[:2] == table[:, x % 64].astype(np.int64)).all()
    assert (np.eye(8)[x % 8] == found[2:].T).all()


@pytest.mark.parametrize("shape", [(1,), (2,), (18,), (3, 300), (3000, 4)])
@pytest.mark.parametrize("spread", [2, 2**60])
def test_the_arg_max_takes_the_first_of_equals(parties, shape, spread):
    x = np.random.default_rng(0).integers(-spread, spread, shape)

    async def program(engine):
        hot, best = await arg_max(scattered(engine, x))
        return concatenate([await number(hot), best.reshape(*shape[:-1], 1)], -1)

    found = computed(program, parties)
    assert (found[..., :-1] == np.eye(shape[-1])[x.argmax(-1)]).all()
    assert (found[..., -1] == x.max(-1)).all()


@pytest.mark.parametrize("count", [1, 7, 40])
def test_the_top_few(parties, count):
    keys = np.random.default_rng(0).permutation(np.r_[0, 1, 2, 2**20 - 1, np.arange(36) * 977 + 5])
    assert (computed(lambda e: top(scattered(e, keys), count), parties) == (keys >= np.sort(keys)[-count])).all()


@pytest.mark.parametrize("ring", [WIDE, NARROW])
@pytest.mark.parametrize("memory", [1 << 29, 0], ids=["in memory", "on disk"])
def test_own_matrices_times_shares(parties, ring, memory, monkeypatch):
    monkeypatch.setattr(columns, "MEMORY_BYTES", memory)
    monkeypatch.setattr(matrices, "BLOCK_BYTES", 200)
    monkeypatch.setattr(matrices, "_THREADED_WORK", 0)
    random, everyone = np.random.default_rng(0), names(parties)
    groups = [["server"], everyone[1:3], *([name] for name in everyone[3:])]
    widths = dict(zip(everyone, [0 if parties == 3 else 9, 3, 3, 1, 2], strict=False))
    own = {name: random.integers(-100, 101, (41, width)) for name, width in widths.items()}
    if parties > 2:  # a group's members hold different rows
        own["c1"][::2] = own["c2"][1::2] = 0
    pooled = np.hstack([sum(own[name] for name in group) for group in groups])[5:]
    right, left = random.integers(-999, 999, (pooled.shape[1], 2)), random.integers(-999, 999, (2, 36))

    async def program(engine):
        matrix = await Columns.share(
            engine, Layout(groups, widths), lambda name, rows: own[name][rows], rows=41, bits=0, bound=200, ring=ring
        )
        v, w = scattered(engine, right, ring=ring), scattered(engine, left, ring=ring)
        results = await engine.together(matrix[5:].times(v), matrix[5:].premultiplied(w), matrix[5:].grams(w))
        return concatenate([result.reshape(-1) for result in results])

    expected = [pooled @ right, left @ pooled, left[:, None] * pooled.T @ pooled]
    assert computed(program, parties).tolist() == np.concatenate([part.ravel() for part in expected]).tolist()


def test_a_shared_choice_among_own_columns_of_bits(parties):
    random, everyone = np.random.default_rng(0), names(parties)
    own = {name: random.random((131, 3)) < 0.5 for name in everyone}
    pooled, hot = np.hstack(list(own.values())), np.eye(3 * parties + 1, 3 * parties, dtype=int)

    async def program(engine):
        layout = Layout([[name] for name in everyone], dict.fromkeys(everyone, 3))
        return await (await BitColumns.share(engine, layout, own.get, rows=131, joined={})).chosen(
            scattered_bits(engine, hot)
        )

    assert (computed(program, parties) == hot @ pooled.T).all()


@pytest.mark.parametrize(("ring", "count"), [(NARROW, 1), (NARROW, 16), (NARROW, 22), (WIDE, 24), (WIDE, 50)])
def test_a_marked_choice_among_binary_digits(parties, ring, count):
    values = np.abs(edgy(count))[:120].reshape(3, 40)
    marks = np.random.default_rng(0).integers(2, size=(3, 40, 50))

    async def program(engine):
        return await xor_of_marked(scattered_bits(engine, marks), await binary(scattered(engine, values), count), ring)

    assert computed(program, parties).tolist() == np.bitwise_xor.reduce(marks * values[..., None], 1).tolist()
