"""Smooth functions and solvers: exactly the plain role's integers, and close to SciPy's and NumPy's numbers."""

import numpy as np
import pytest
from scipy import special

from colonnade_common.numeric import functions
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.polynomials import COARSE, FINE
from colonnade_common.numeric.products import matmul, multiply, where
from colonnade_common.numeric.solving import conjugate_residuals, inverse, quick_inverse
from colonnade_common.shares.values import concatenate, stack
from common.shares.harness import ANYTHING, computed, plain, real, whole

EACH_SIZE = pytest.mark.parametrize("parties", [2, 3, 5])
LOGITS = np.r_[np.arange(-17, 17, 0.5), np.arange(-17, 17, 0.5) - 2**-20, np.arange(-999, 999) / 64, -1e6, 1e6]
POSITIVES = np.r_[4.0 ** np.arange(-5, 8), 4.0 ** np.arange(-4, 8) - 2**-24, np.geomspace(2**-10, 2**14, 500)]


def numbers(program, parties, bits=30):
    async def finished(engine):
        return await rounded(await program(engine), bits)

    return np.ldexp(computed(finished, parties), -bits)


@EACH_SIZE
@pytest.mark.parametrize(("precision", "error"), [(FINE, 8e-6), (COARSE, 2e-3)])
def test_sigmoid_softplus_and_exp(parties, precision, error):
    labels = np.arange(len(LOGITS)) % 2

    async def program(engine):
        x = real(engine, LOGITS, 20)
        both = await functions.sigmoid_and_softplus(x, 24, precision)
        return stack(
            [
                (await functions.sigmoid_and_softplus(x, 24, precision, real(engine, labels, 0)))[1],
                *both,
                await functions.exp(x, 24, precision),
            ]
        )

    loss, chance, softplus, power = numbers(program, parties)
    assert loss == pytest.approx(np.logaddexp(0, LOGITS) - labels * LOGITS, abs=3 * error)
    assert chance == pytest.approx(special.expit(LOGITS), abs=error)
    assert softplus == pytest.approx(np.logaddexp(0, LOGITS), abs=3 * error)
    assert power == pytest.approx(np.exp(LOGITS.clip(max=0)), abs=2 * error)


@pytest.mark.parametrize("precision", [FINE, COARSE])
def test_a_sigmoid_is_a_probability_at_every_argument(precision):
    x = np.arange(-16 << 16, 16 << 16) / 2**16
    chances = whole([plain(lambda engine: functions.sigmoid_and_softplus(real(engine, x, 16), 22, precision))[0]])
    assert chances.min() >= 0 and chances.max() <= 2**22


@EACH_SIZE
def test_roots_reciprocals_and_logarithms(parties):
    x = np.rint(POSITIVES * 2**24) / 2**24

    async def program(engine):
        shared, options = real(engine, x, 24), {"least": 2**-10, "bits": 24}
        scaled = await functions.normalise(shared, least=2**-10)
        refined = await multiply(await scaled.refined_inverse_root(), scaled.power(-1))
        results = [f(shared, **options) for f in (functions.inverse_root, functions.reciprocal, functions.log)]
        return stack(await engine.each(rounded(value, 40) for value in [*await engine.each(results), refined]))

    root, reciprocal, logarithm, refined = numbers(program, parties, 40)
    assert root == pytest.approx(x**-0.5, rel=1e-6)
    assert reciprocal == pytest.approx(1 / x, rel=2e-6)
    assert logarithm == pytest.approx(np.log(x), abs=2e-6)
    assert refined == pytest.approx(x**-0.5, rel=2**-27)


@EACH_SIZE
def test_the_root_of_too_small_a_value_is_zero(parties):
    x = np.array([-3, 0, 2**-10 - 2**-24, 2**-10])
    found = numbers(lambda engine: functions.inverse_root(real(engine, x, 24), least=2**-10, bits=20), parties)
    assert found.tolist() == [0, 0, 0, 32]


@EACH_SIZE
@pytest.mark.parametrize("classes", [2, 7, 100])
def test_softmax(parties, classes):
    x = np.random.default_rng(0).normal(size=(30, classes)) * np.geomspace(1e-6, 1e3, 30)[:, None]

    async def program(engine):
        return concatenate(await functions.softmax(real(engine, x, 20), 24), 1)

    found = numbers(program, parties)
    assert found[:, :-1] == pytest.approx(special.softmax(x, 1), abs=3e-5)
    assert found[:, -1] == pytest.approx(special.logsumexp(x, 1), abs=3e-5)


def spectrum(eigenvalues):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(len(eigenvalues),) * 2))[0]
    return basis * eigenvalues @ basis.T


@EACH_SIZE
@pytest.mark.parametrize("error", [1e-2, 1e-5])
def test_the_inverse_of_an_ill_conditioned_matrix(parties, error):
    matrix = spectrum(np.geomspace(2**-16, 3, 20))
    found = numbers(lambda engine: inverse(real(engine, matrix, 40), least=2**-16, most=3, error=error), parties, 24)
    assert np.linalg.eigvals(found @ matrix) == pytest.approx(np.ones(20), abs=2 * error)


def test_a_singular_matrix_is_inverted_where_it_can_be():
    matrix = spectrum(np.r_[0, 0, 1e-9, np.linspace(0.1, 1, 5)])
    found = numbers(lambda engine: inverse(real(engine, matrix, 40), least=2**-16, most=1, error=1e-5), 2, 24)
    assert matrix @ found @ matrix == pytest.approx(matrix, abs=1e-4)


@pytest.mark.slow
@EACH_SIZE
@pytest.mark.parametrize("scale", [1, 1e-5, 1e-9])
def test_conjugate_residuals_reach_their_goal_at_any_scale(parties, scale):
    matrix, target = spectrum(np.geomspace(1e-3, 2, 12)), scale * np.random.default_rng(1).uniform(-1, 1, 12)

    async def program(engine):
        async def product(x):
            return (await matmul(real(engine, matrix, 28), x[:, None])).reshape(-1)

        right = real(engine, target, 44, bound=1)
        return await conjugate_residuals(product, right, least=2**-18, most=2, error=0.02, limit=40, what=ANYTHING)

    assert np.linalg.norm(matrix @ numbers(program, parties, 40) - target) < 0.03 * np.linalg.norm(target)


@EACH_SIZE
@pytest.mark.parametrize("least", [3 / 1000, 3 / 10_000, 0])
def test_the_quick_inverse_is_right_or_says_that_the_spectrum_is_too_wide(parties, least):
    matrix = spectrum(np.r_[least, np.geomspace(3 / 1000, 3, 19)])

    async def program(engine):
        found, margin = await quick_inverse(real(engine, matrix, 40), most=3)
        return await where(~await negative(margin), found)

    found = np.linalg.eigvals(numbers(program, parties, 20) @ matrix)
    assert found == pytest.approx(np.full(20, float(least == 3 / 1000)), abs=2.5e-3)


@pytest.mark.parametrize("value", [2.0**-20, 0.3, 1])
def test_the_inverse_of_one_number(value):
    found = numbers(lambda e: inverse(real(e, np.array([[value]]), 40), least=2**-20, most=1, error=1e-5), 2, 20)
    assert found == pytest.approx(1 / value, rel=1e-5)
