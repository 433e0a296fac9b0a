"""Properties of the ring's arithmetic, masks and bounds."""

import hmac
import subprocess
import sys

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st

from colonnade_common.ring import Fixed, RingOverflowError, decode
from colonnade_common.ring.arithmetic import blocks, multiply
from colonnade_common.ring.masks import Masks
from colonnade_common.ring.operands import Grouped

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
EDGES = np.array([0, 1, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1], np.uint64)


@seeded
@given(st.integers(0, 99), st.sampled_from([0, 1, 2, 17, 2047, 2048, 2049]), st.integers(1, 3), st.integers(1, 3))
def test_multiplication_equals_whole_numbers_modulo_two_to_the_64(seed, rows, m, k):
    random = np.random.default_rng(seed)
    pool = np.concatenate([EDGES, random.integers(2**64, size=7, dtype=np.uint64)])
    left, right = random.choice(pool, (m, rows)), random.choice(pool, (k, rows))
    assert multiply(left, right).tolist() == (left.astype(object) @ right.astype(object).T % 2**64).tolist()


@seeded
@given(st.integers(0, 99), st.integers(1, 3000), st.integers(8, 30), st.sampled_from([-1, 1]))
def test_the_longest_accepted_columns_do_not_wrap_around(seed, rows, bits, sign):
    values = np.random.default_rng(seed).standard_cauchy((rows, 1))
    values *= 1.3999 * 2.0 ** (31 - bits) / np.linalg.norm(values)
    product = multiply(Fixed(values, bits).ring, Fixed(sign * values, bits).ring)
    assert decode(product, 2 * bits).item() == pytest.approx(sign * np.sum(values**2), rel=1e-7)
    with pytest.raises(RingOverflowError):
        Fixed(values * 1.001, bits)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
def test_numbers_that_have_no_fixed_point_form_are_refused(value):
    with pytest.raises(RingOverflowError):
        Fixed(np.array([[0.0], [value]]), 30)


def test_whole_numbers_whose_sum_could_wrap_around_are_refused():
    with pytest.raises(RingOverflowError):
        Grouped(np.array([[2**62, -(2**62)]]), np.zeros(2, int), 1)


@seeded
@given(st.integers(0, 10**6), st.integers(0, 2**17))
def test_blocks_cover_every_row_once_and_fit_a_message(rows, columns):
    parts = list(blocks(rows, columns))
    assert [0, *(part.stop for part in parts)] == [*(part.start for part in parts), rows]
    assert all(part.start % 2 == 0 and (part.stop - part.start) * columns <= 2**24 for part in parts)


def test_masks_are_aes_of_their_position_in_whatever_block_they_are_read():
    seed = bytes(range(32))
    aes = Cipher(algorithms.AES(hmac.digest(seed, b"matrix/0", "sha256")), modes.ECB()).encryptor()
    counters = b"".join(c.to_bytes(8, "big") + r.to_bytes(8, "big") for c in range(4) for r in range(50))
    expected = np.frombuffer(aes.update(counters), np.uint64).reshape(4, 100)
    assert np.array_equal(Masks(seed, "matrix", 0).block(range(4), slice(0, 100)), expected)
    assert np.array_equal(Masks(seed, "matrix", 0).block(range(1, 4), slice(10, 43)), expected[1:, 10:43])


def test_an_empty_seed_gives_no_masks():
    with pytest.raises(ValueError, match="32 bytes"):
        Masks(b"", "matrix", 0)


def test_the_dealer_loads_neither_torch_nor_tables():
    code = "import sys, colonnade_helper.products; sys.exit(bool({'torch', 'polars', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
