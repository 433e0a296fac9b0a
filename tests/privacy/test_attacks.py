"""An attack must find a leak that is there, and none that is not."""

import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from colonnade.leakage.attacks.bins import Equations, histogram_attack, response_attack
from colonnade.leakage.attacks.columns import r_squared, reconstruction_attack
from colonnade.leakage.attacks.labels import class_aucs, covariance_attack, few_labels_attack, gradient_attacks


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_scores_equal_those_of_scikit_learn(random):
    truth, scores = random.random((300, 3)) < 0.3, random.integers(5, size=(300, 3)).astype(float)
    assert class_aucs(scores, truth) == pytest.approx(roc_auc_score(truth, scores, average=None))
    targets = scores + random.normal(size=scores.shape)
    targets[:20] = np.nan
    assert r_squared(scores, targets) == pytest.approx(r2_score(targets[20:], scores[20:], multioutput="raw_values"))


def test_unrelated_gradients_score_near_chance_and_never_below(random):
    truth = random.random((3000, 1)) < 0.2
    leak = gradient_attacks(random.normal(size=(5, 3000, 4)), truth)
    figures = [leak.norm, leak.direction, few_labels_attack(random.normal(size=(3000, 4)), truth)]
    assert all(0.5 <= figure < 0.54 for figure in figures)


def test_noise_that_hides_one_epoch_is_averaged_away_over_many(random):
    truth = random.random((1000, 1)) < 0.2
    epochs = (truth + 3 * random.normal(size=(100, 1000, 1))) * [1, -2]
    assert gradient_attacks(epochs[:1], truth).direction < 0.65
    assert gradient_attacks(epochs, truth).direction > 0.97


def test_noise_that_tops_up_one_class_gives_the_labels_away(random):
    truth = random.random((1000, 1)) < 0.2
    epochs = random.normal(size=(10, 1000, 3)) * np.where(truth, [100, 0, 0], [100, 1, 1])
    assert roc_auc_score(truth, np.linalg.norm(epochs, axis=2).sum(axis=0)) < 0.6
    assert gradient_attacks(epochs, truth).norm > 0.99


def test_a_linear_gradient_with_as_many_columns_as_rows_gives_every_label(random):
    truth, columns = random.random((50, 1)) < 0.5, random.normal(size=(50, 60))
    assert covariance_attack(columns, columns.T @ truth, truth) == 1


def test_a_column_is_found_in_a_faint_direction_and_an_unrelated_one_is_not(random):
    loud, faint, unrelated = random.normal(size=(3, 1000))
    view = np.column_stack([loud, loud + 1e-3 * faint])
    found, absent, constant = reconstruction_attack([view], np.column_stack([faint, unrelated, np.zeros(1000)]))
    assert found > 0.99
    assert absent < 0.02
    assert constant == 0


@pytest.mark.parametrize(("count", "least", "most"), [(0, 0, 0.3), (20, 0.3, 0.6), (250, 1, 1)])
def test_enough_histograms_give_every_bin(random, count, least, most):
    bins = random.integers(5, size=200)
    equations = Equations(random.normal(size=(count, 200)))
    guesses = histogram_attack(equations, equations.sums(np.eye(5)[bins]), np.ones((200, 5), bool), np.full(5, 0.2))
    assert least <= (guesses == bins).mean() <= most


def test_a_rare_response_is_believed_only_under_little_noise():
    responses, frequencies = np.array([0, 1, 2]), np.array([0.7, 0.28, 0.02])
    assert response_attack(responses, frequencies, epsilon=1).tolist() == [0, 1, 0]
    assert response_attack(responses, frequencies, epsilon=4).tolist() == [0, 1, 2]
