import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from colonnade_common.config.job import JobSettings
from colonnade_common.errors import ConfigError, DataError
from colonnade_server.labels.splits import split_rows
from colonnade_server.labels.targets import read_targets
from colonnade_server.metrics import measure


def targets(cells, **settings):
    labels = pl.DataFrame(cells if isinstance(cells, dict) else {"y": list(map(str, cells))})
    return read_targets(labels, **{"task": None, "positive": None, "decimal": None, **settings})


@pytest.mark.parametrize(
    ("cells", "task", "classes"),
    [
        (["Yes", "No"], "binary", ["No", "Yes"]),
        (["0", "1", "1.0"], "binary", ["0", "1"]),
        (["10", "2", "1"], "multiclass", ["1", "2", "10"]),
        (["I", "II", "3"], "multiclass", ["3", "I", "II"]),
        (["1,5", "2,25", "3"], "regression", []),
        (range(11), "regression", []),
        ({"a": ["0", "1"], "b": ["no", "no"]}, "multilabel", ["a", "b"]),
    ],
)
def test_the_task_and_classes_follow_from_the_labels(cells, task, classes):
    found = targets(cells)
    assert (found.task, found.classes) == (task, classes)


@pytest.mark.parametrize(
    ("cells", "settings", "error", "words"),
    [
        (["GBM", "LGG"], {}, ConfigError, "Say which is positive"),
        (["GBM", "LGG"], {"positive": "gbn"}, ConfigError, 'the classes of "y" are "GBM", "LGG"'),
        ([*range(20), "pending"], {}, DataError, 'holds numbers, but also "pending"'),
        ([f"{row},234" for row in range(1, 20)], {}, DataError, "could be a decimal mark"),
        (["1", "1"], {}, DataError, "nothing to learn"),
        (["a", "b", "c"], {"task": "binary"}, DataError, "a binary task has two"),
        ([f"note {row}" for row in range(200)], {}, DataError, "200 classes"),
        ({"a": ["0", "1"], "b": ["0", "2"]}, {}, DataError, 'the label "b" holds "0", "2"'),
    ],
)
def test_labels_that_cannot_be_learnt_are_refused(cells, settings, error, words):
    with pytest.raises(error, match=words):
        targets(cells, **settings)


@pytest.mark.parametrize("seed", range(25))
def test_a_split_is_a_stratified_partition_that_leaves_each_class_a_training_row(seed):
    random = np.random.default_rng(seed)
    sizes = [1, 2, *random.integers(20, 200, size=3)]
    classes = random.permutation(np.repeat(np.arange(5), sizes))
    job = JobSettings(test_fraction=random.uniform(0.1, 0.4), validation_fraction=random.uniform(0, 0.3))
    parts = split_rows(job, pl.DataFrame({"y": classes}), targets(classes), seed=seed)
    assert (np.sum(list(parts), axis=0) == 1).all()
    assert parts.test.sum() == np.ceil(job.test_fraction * len(classes))
    assert np.bincount(classes[parts.test], minlength=5) == pytest.approx(job.test_fraction * np.array(sizes), abs=2)
    assert set(classes[parts.train]) == set(range(5))


@pytest.mark.parametrize("seed", range(10))
def test_metrics_equal_scikit_learn_with_tied_scores(seed):
    random = np.random.default_rng(seed)
    labels = (random.random((60, 3)) < 0.3).astype(float)
    scores = (0.3 * labels + 0.7 * random.random((60, 3))).round(1)
    assert measure("multilabel", labels, scores) == pytest.approx(
        {
            "accuracy": 1 - metrics.hamming_loss(labels, scores > 0.5),
            "f1": metrics.f1_score(labels, scores > 0.5, average="macro"),
            "auc": metrics.roc_auc_score(labels, scores),
        }
    )
    assert measure("binary", labels[:, :1], scores[:, :1])["f1"] == pytest.approx(
        metrics.f1_score(labels[:, 0], scores[:, 0] > 0.5)
    )
    assert measure("binary", np.zeros((60, 1)), scores[:, :1])["auc"] is None
