import math

import numpy as np
import polars as pl
import pytest
import torch
from scipy import stats

from colonnade_common.data.partition import Partition
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.federation.schema import Federation
from colonnade_common.tasks import task_named
from colonnade_server.labels.privacy import KEY_FILE, protect
from colonnade_server.open.network.objective import ResponseObjective

ROWS = 6000
IDS = pl.Series([f"p{row}" for row in range(ROWS)])
BINARY = (np.arange(ROWS) % 3 == 0).astype(float)[:, None]


def protected(home, labels=BINARY, *, ids=IDS, rows=None, epsilon=1.0, task="binary", classes=("no", "yes"), **tables):
    label = list(classes) if task == "multilabel" else "y"
    config = Federation.model_validate({"privacy": {"label_epsilon": epsilon}, "server": {"label": label}, **tables})
    rows = Partition(*[np.arange(len(ids)) if rows is None else rows] * 3)
    ids, labels = Partition(ids, ids, ids), Partition(labels, labels, labels)
    return protect(config, task=task_named(task), classes=classes, ids=ids, rows=rows, labels=labels, home=home)


def flipped_at(rate, noisy, labels):
    return stats.binomtest(int(((noisy > 0.5) != labels).sum()), labels.size, rate).pvalue > 1e-6


def test_without_epsilon_nothing_changes_and_no_key_is_made(tmp_path):
    assert protected(tmp_path, epsilon=None).train is BINARY
    assert not list(tmp_path.iterdir())


def test_training_and_validation_labels_flip_at_the_stated_rate_and_test_labels_stay(tmp_path):
    noisy = protected(tmp_path)
    assert flipped_at(1 / (1 + math.e), noisy.train, BINARY)
    assert flipped_at(1 / (1 + math.e), noisy.validation, BINARY)
    assert noisy.test is BINARY
    assert np.unique(noisy.train) == pytest.approx([-1 / (math.e - 1), math.e / (math.e - 1)])
    assert (tmp_path / KEY_FILE).stat().st_mode & 0o077 == 0


def test_a_row_keeps_its_answer_among_other_rows_and_when_the_positive_class_is_swapped(tmp_path):
    first, some = protected(tmp_path).train, np.random.default_rng(0).permutation(ROWS)[:2000]
    assert (protected(tmp_path, BINARY[some], ids=IDS.gather(some)).train == first[some]).all()
    assert protected(tmp_path, 1 - BINARY, classes=("yes", "no")).train == pytest.approx(1 - first)


def test_another_server_or_epsilon_draws_independently(tmp_path):
    def flips(home, epsilon):
        return ((protected(home, epsilon=epsilon).train > 0.5) != BINARY).ravel()

    for other in (flips(tmp_path / "other", 1.0), flips(tmp_path, 1.01)):
        assert stats.pearsonr(flips(tmp_path, 1.0), other).pvalue > 1e-6


def test_multiclass_labels_are_unbiased(tmp_path):
    truth = np.arange(ROWS) % 3
    noisy = protected(tmp_path, np.eye(3)[truth], epsilon=2.0, task="multiclass", classes=("c", "a", "b")).train
    assert noisy.sum(axis=1) == pytest.approx(1)
    assert np.array([noisy[truth == label].mean(axis=0) for label in range(3)]) == pytest.approx(np.eye(3), abs=0.08)


def test_the_labels_of_a_multilabel_row_share_its_epsilon(tmp_path):
    labels = np.hstack([BINARY, BINARY])
    noisy = protected(tmp_path, labels, epsilon=2.0, task="multilabel", classes=("a", "b")).train
    assert flipped_at(1 / (1 + math.e), noisy, labels)
    assert (noisy[:, 0] != noisy[:, 1]).mean() > 0.3


def test_a_defence_that_drowns_a_class_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="drowns a class"):
        protected(tmp_path, labels=BINARY[:1], ids=IDS[:1])


@pytest.mark.parametrize(("task", "outputs"), [("binary", 1), ("multiclass", 4), ("multilabel", 3)])
def test_the_networks_loss_is_the_likelihood_of_the_responses(task, outputs):
    random = np.random.default_rng(0)
    choices = outputs if task == "multiclass" else 2
    drawn = random.integers(choices, size=(30, 1 if task == "multiclass" else outputs))
    margins = torch.tensor(3 * random.normal(size=(30, outputs)), requires_grad=True)
    logits = margins[:, None] if task == "multiclass" else torch.stack([0 * margins, margins], dim=2)
    odds = 1 + math.expm1(1.5) * torch.eye(choices, dtype=torch.float64)
    expected = -(logits.softmax(2) @ (odds / odds.sum(1))).gather(2, torch.tensor(drawn)[..., None]).log().mean()
    expected.backward()

    responses = np.eye(choices)[drawn[:, 0]] if task == "multiclass" else drawn.astype(float)
    objective = ResponseObjective(task_named(task), responses, None, epsilon=1.5)
    assert objective.loss(margins.detach().numpy()) == pytest.approx(expected.item())
    assert objective.gradient(margins.detach().numpy(), np.arange(30)) == pytest.approx(margins.grad.numpy())


def test_a_damaged_key_is_never_replaced(tmp_path):
    (tmp_path / KEY_FILE).write_bytes(b"short")
    with pytest.raises(DataError, match="Restore it"):
        protected(tmp_path)
    assert (tmp_path / KEY_FILE).read_bytes() == b"short"


def test_each_row_of_one_id_has_its_own_draw_whatever_the_jobs_order(tmp_path):
    ids, labels = pl.Series([f"p{row // 2}" for row in range(ROWS)]), np.repeat(BINARY[: ROWS // 2], 2, axis=0)
    noisy = protected(tmp_path, labels, ids=ids).train
    flips, rate = ((noisy > 0.5) != labels).reshape(-1, 2), 1 / (1 + np.e)
    assert stats.binomtest(int(flips.all(axis=1).sum()), ROWS // 2, rate**2).pvalue > 1e-6
    order = np.random.default_rng(0).permutation(ROWS)
    assert (protected(tmp_path, labels[order], ids=ids.gather(order), rows=order).train == noisy[order]).all()
