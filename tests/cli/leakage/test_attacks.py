"""An attack must find a leak that is there, and none that is not."""

import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from colonnade.leakage.attacks.bins import bin_leak, learnt_bins, response_attack
from colonnade.leakage.attacks.columns import r_squared, reconstruction_attack
from colonnade.leakage.attacks.labels import class_aucs, favoured_columns, few_labels_attack, gradient_attacks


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


def test_the_coefficients_of_more_columns_than_rows_give_the_labels_away(random):
    truth, columns = random.random((100, 1)) < 0.5, random.normal(size=(100, 400))
    fitted, unrelated = columns.T @ (truth - 0.5), random.normal(size=(400, 1))
    assert few_labels_attack(favoured_columns(columns, [fitted]), truth) > 0.99
    assert few_labels_attack(favoured_columns(columns, [unrelated]), truth) < 0.65


def test_a_column_is_found_in_a_faint_direction_and_an_unrelated_one_is_not(random):
    loud, faint, unrelated = random.normal(size=(3, 1000))
    view = np.column_stack([loud, loud + 1e-3 * faint])
    found, absent, constant = reconstruction_attack([view], np.column_stack([faint, unrelated, np.zeros(1000)]))
    assert found > 0.99
    assert absent < 0.02
    assert constant == 0


def test_bins_are_learnt_from_evidence_that_shows_them_and_from_no_other(random):
    bins = random.integers(5, size=(2000, 2))
    assert bin_leak([learnt_bins(bins * 3.0 + 1, bins)], bins).recovered == 1
    blind = bin_leak([learnt_bins(random.normal(size=(2000, 2)), bins)], bins)
    assert blind.recovered < blind.baseline + 0.08


def test_a_rare_response_is_believed_only_under_little_noise():
    responses, counts = np.repeat([0, 1, 2], [500, 280, 220])[:, None], np.array([3])
    assert set(response_attack(responses, counts, epsilon=1)[responses == 2]) == {0}
    assert (response_attack(responses, counts, epsilon=4) == responses).all()
