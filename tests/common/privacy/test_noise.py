"""The noise comes from the operating system, so each statistical check fails by chance once in a million runs."""

import math
import subprocess
import sys

import dp_accounting
import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from colonnade_common.open.decorrelation import distance_correlation, penalty_gradient
from colonnade_common.open.gradients import GradientNoise
from colonnade_common.privacy import keep_probability, randomised_response
from colonnade_common.privacy.codes import CodeNoise
from colonnade_common.privacy.keys import stored_key
from colonnade_common.privacy.response import debias

LEVEL = 1e-6


@pytest.mark.parametrize(("choices", "epsilon"), [(2, 1.0), (5, 0.3), (256, 4.0)])
def test_the_true_response_is_exp_epsilon_times_as_likely_as_each_other(choices, epsilon):
    values = np.full(100_000, choices - 1, np.uint8)
    responses = randomised_response(values, choices, epsilon=epsilon)
    odds = np.append(np.ones(choices - 1), math.exp(epsilon))
    assert responses.dtype == np.uint8
    assert keep_probability(choices, epsilon=epsilon) == pytest.approx(odds[-1] / odds.sum())
    assert stats.chisquare(np.bincount(responses, minlength=choices), odds / odds.sum() * len(values)).pvalue > LEVEL


def test_each_column_responds_within_its_own_choices():
    responses = randomised_response(np.zeros((2000, 3), np.uint8), np.array([1, 2, 7]), epsilon=0.1)
    assert responses.max(axis=0).tolist() == [0, 1, 6]
    with pytest.raises(ValueError, match="outside its choices"):
        randomised_response(np.array([2]), 2, epsilon=1)


@pytest.mark.parametrize("choices", [2, 3, 10])
def test_debiased_responses_average_to_the_true_indicator(choices):
    odds = np.ones((choices, choices)) + np.eye(choices) * math.expm1(0.7)
    channel = odds / odds.sum(axis=1, keepdims=True)
    assert channel @ debias(np.eye(choices), choices, epsilon=0.7) == pytest.approx(np.eye(choices))


def test_no_seed_repeats_the_noise():
    def draw():
        np.random.seed(0)
        torch.manual_seed(0)
        gradients = GradientNoise(power=1, epochs=1).perturb(np.ones((8, 2), np.float32))
        return randomised_response(np.zeros(200, np.uint8), 2, epsilon=0.1), gradients

    assert all((first != second).any() for first, second in zip(draw(), draw(), strict=True))


@pytest.fixture
def key(tmp_path):
    return stored_key(tmp_path / "noise.key")


@pytest.mark.parametrize(("epsilon", "delta"), [(0.5, 1e-5), (8, 1e-5), (30, 1e-8)])
def test_code_noise_has_the_epsilon_that_the_accountant_and_the_definition_give(key, epsilon, delta):
    noise = CodeNoise.fit(np.eye(3), epsilon=epsilon, delta=delta, key=key)
    farthest = noise.clip(np.array([[1e9, 0, 0], [-1e9, 0, 0]]))
    sigma = noise.deviation / np.linalg.norm(farthest[0] - farthest[1])

    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
    assert accountant.compose(dp_accounting.GaussianDpEvent(sigma)).get_epsilon(delta) == pytest.approx(epsilon, 1e-2)
    threshold = epsilon * sigma**2 + 0.5  # where the privacy loss between N(1, σ²) and N(0, σ²) passes ε
    excess = stats.norm.sf(threshold, 1, sigma) - math.exp(epsilon) * stats.norm.sf(threshold, 0, sigma)
    assert excess == pytest.approx(delta, rel=1e-4)


def test_codes_are_clipped_and_carry_independent_gaussian_noise(key):
    codes = np.random.default_rng(0).standard_cauchy((5000, 4))
    noise = CodeNoise.fit(codes, epsilon=4, delta=1e-5, key=key)
    clipped = noise.clip(codes)
    added = (noise.release(codes, map(str, range(5000))) * noise.scale(4) - clipped) / noise.deviation
    assert np.linalg.norm(clipped, axis=1).max() <= 1
    assert stats.kstest(added.ravel(), "norm").pvalue > LEVEL
    assert np.abs(np.corrcoef(np.hstack([added, clipped]).T)[:4] - np.eye(8)[:4]).max() < 6 / math.sqrt(5000)


def test_code_noise_repeats_only_for_the_same_row_and_code(key):
    noise = CodeNoise.fit(np.eye(2), epsilon=1, delta=1e-5, key=key)
    codes = np.array([[0.3, 0.1], [0.3, 0.1], [0.3, 0.1], [0.31, 0.1]])
    first, again, other_row, other_code = noise.release(codes, ["a", "a", "b", "a"])
    assert (first == again).all()
    assert np.abs(first - other_row).max() > 0.003
    assert np.abs(first - other_code).max() > 0.003


def test_gradient_noise_is_gaussian_with_a_multiple_of_the_gradients_second_moment():
    random = np.random.default_rng(0)
    rare = random.random(20_000) < 0.1
    gradients = np.where(rare[:, None], -9, 1) * (random.normal(size=(20_000, 3)) * [1, 0.1, 1e-3] + [2, 1, 0])
    added = GradientNoise(power=3, epochs=5).perturb(gradients) - gradients
    white = np.linalg.solve(np.linalg.cholesky(15 * gradients.T @ gradients / len(gradients)), added.T)
    assert np.cov(white) == pytest.approx(np.eye(3), abs=0.06)
    for rows in (rare, ~rare):
        assert stats.kstest(white[:, rows].ravel(), "norm").pvalue > LEVEL


def test_a_batch_without_the_rare_class_gets_about_the_same_noise():
    noise, common = GradientNoise(power=100, epochs=1), np.full((64, 1), 0.01 / 64)
    for _ in range(40):
        noise.perturb(np.vstack([common[1:], [[-1 / 64]]]))
    assert noise.perturb(common).std() * 64 > 0.5 * math.sqrt(100 / 64)


def test_distance_correlation_equals_its_definition():
    random = np.random.default_rng(0)
    first = random.normal(size=(60, 3))
    second = first[:, :2] ** 2 + random.normal(size=(60, 2))
    centring = np.eye(60) - 1 / 60
    one, other = (centring @ squareform(pdist(values)) @ centring for values in (first, second))
    expected = math.sqrt((one * other).sum() / math.sqrt((one**2).sum() * (other**2).sum()))
    assert distance_correlation(torch.tensor(first), torch.tensor(second)).item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("rows", [1, 2, 40, 600])
def test_the_penalty_has_a_finite_gradient_on_repeated_and_constant_rows(rows):
    inputs = (torch.arange(rows) % 3).float()[:, None].repeat(1, 2)
    for embeddings in (inputs * 2, torch.zeros(rows, 4)):
        assert penalty_gradient(inputs, embeddings, weight=1).isfinite().all()


def test_randomised_response_does_not_load_torch():
    code = "import sys, colonnade_common.privacy; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
