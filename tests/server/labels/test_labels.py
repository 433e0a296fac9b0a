import numpy as np
import polars as pl
import pytest

from colonnade_common.errors import ConfigError, DataError
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.settings import JobSettings
from colonnade_common.tasks import task_named
from colonnade_server.jobs.predictions import label_columns
from colonnade_server.labels.split_seeds import split_seed
from colonnade_server.labels.splits import split_rows
from colonnade_server.labels.table import LabelledTable
from colonnade_server.labels.targets import Targets


@pytest.fixture
def labelled(tmp_path):
    """Read cells as the label y of the server's file, or a dict as several labels."""

    def labelled(cells, *, task=None, separator=",", **server):
        columns = {
            name: list(map(str, own)) for name, own in (cells if isinstance(cells, dict) else {"y": cells}).items()
        }
        pl.DataFrame(columns).with_row_index("id").write_csv(tmp_path / "server.csv", separator=separator)
        server |= {"data": tmp_path / "server.csv", "id": "id", "label": list(columns)}
        return LabelledTable(Federation.model_validate({"job": {"task": task}, "server": server}))

    return labelled


@pytest.mark.parametrize(
    ("cells", "task", "classes"),
    [
        (["Yes", "No"], "binary", ["No", "Yes"]),
        (["0", "1", "1.0"], "binary", ["0", "1"]),
        (["10", "2", "1"], "multiclass", ["1", "2", "10"]),
        (["I", "II", "3"], "multiclass", ["3", "I", "II"]),
        (["1,5", "2,25", "3"], "regression", []),
        ([0, 1, ".", "unknown", -999], "binary", ["0", "1"]),
        (["Y", "N", "Yes", "no", "Y", "N"], "binary", ["N", "Y"]),
        (["none", "mild", "severe"], "multiclass", ["mild", "none", "severe"]),
        (["-", "+", "++"], "multiclass", ["+", "++", "-"]),
        ([0, 1, 2, "3+"], "multiclass", ["0", "1", "2", "3+"]),
        (["1 month", "1 year", "5 years"], "multiclass", ["1 month", "1 year", "5 years"]),
        ([-1, 0, 1], "multiclass", ["-1", "0", "1"]),
        ([*range(101, 113)] * 8, "multiclass", [str(code) for code in range(101, 113)]),
        ([f"{code:02}" for code in range(12)], "multiclass", [f"{code:02}" for code in range(12)]),
        (range(11), "regression", []),
        ({"a": ["0", "1"], "b": ["no", "no"]}, "multilabel", ["a", "b"]),
    ],
)
def test_the_task_and_classes_follow_from_the_labels(labelled, cells, task, classes):
    found = labelled(cells).targets
    assert (found.task.name, found.classes) == (task, classes)


@pytest.mark.parametrize(
    ("cells", "settings", "error", "words"),
    [
        (["GBM", "LGG"], {}, ConfigError, "Say which is positive"),
        (["GBM", "LGG"], {"positive": "gbn"}, ConfigError, 'the classes of "y" are "GBM", "LGG"'),
        ([*range(20), "pending"], {}, DataError, 'holds numbers, but also "pending"'),
        ([f"{row},234" for row in range(1, 20)], {}, DataError, "could have decimals or thousands"),
        (["1", "1"], {}, DataError, "nothing to learn"),
        (["a", "b", "c"], {"task": "binary"}, DataError, "a binary task has two"),
        ([f"note {row}" for row in range(200)], {}, DataError, "200 classes"),
        ({"a": ["0", "1"], "b": ["0", "2"]}, {}, DataError, 'the label "b" holds "0", "2"'),
    ],
)
def test_labels_that_cannot_be_learnt_are_refused(labelled, cells, settings, error, words):
    with pytest.raises(error, match=words):
        labelled(cells, **settings)


@pytest.mark.parametrize(
    ("cells", "message", "settings", "task"),
    [
        ([0, 1, 0, 1, "pending"], "format.missing_in", {"format": {"missing_in": {"y": ["pending"]}}}, "binary"),
        ([0, 1, 9], "9 beside 0 to 1", {"format": {"missing_in": {"y": ["9"]}}}, "binary"),
        (["yes", "no", "unknown"], 'job.task = "multiclass"', {"task": "multiclass"}, "multiclass"),
        (["AA", "Aa", "aa"], "If they mean the same", {"task": "multiclass"}, "multiclass"),
        (["M", "m", "B"], "If they mean the same", {"task": "binary", "positive": "M"}, "binary"),
        (
            ["benign", "malignant"] * 20 + ["bening"],
            '"bening" .* beside "benign"',
            {"task": "multiclass"},
            "multiclass",
        ),
        ([*range(1, 13)] * 8, "class codes or a quantity", {"task": "multiclass"}, "multiclass"),
        ([*range(100, 1300, 100)] * 8, "class codes or a quantity", {"task": "regression"}, "regression"),
    ],
)
def test_an_unclear_task_is_refused_until_a_setting_settles_it(labelled, cells, message, settings, task):
    with pytest.raises(DataError, match=message):
        labelled(cells)
    assert labelled(cells, **settings).targets.task.name == task


@pytest.mark.parametrize("mean", [0.2, 0.7, 1.5, 3])
def test_a_count_is_refused_until_its_task_is_set(labelled, mean):
    counts = np.random.default_rng(0).poisson(mean, 300)
    with pytest.raises(DataError, match=r'job\.task = "poisson".*job\.task = "multiclass"'):
        labelled(counts)
    assert labelled(counts, task="poisson").targets.values[:, 0].tolist() == counts.tolist()
    assert len(labelled(counts, task="multiclass").targets.classes) == len(set(counts))


@pytest.mark.parametrize(
    "sizes",
    [
        {0: 50, 1: 50, 2: 50},
        {0: 59, 1: 71, 2: 48},
        dict.fromkeys(range(10), 30),
        {0: 20, 1: 60, 2: 200},
        {1: 200, 2: 60, 3: 20},
        {0: 200, 10: 60, 20: 20},
        {"00": 200, "01": 60, "02": 20},
        {0: 200, 1: 60, 2: 20, "3+": 9},
    ],
)
def test_ordinary_class_codes_are_not_taken_for_a_count(labelled, sizes):
    table = labelled([code for code, size in sizes.items() for _ in range(size)])
    assert (table.targets.task.name, table.notes) == ("multiclass", [])


def test_too_few_rows_to_tell_a_count_are_classes_with_a_note(labelled):
    assert 'If it is a count, set job.task = "poisson"' in labelled([0] * 12 + [1] * 8 + [2] * 4).notes[0]


def test_the_task_and_the_counts_are_told_in_a_line(labelled):
    table = labelled(["Benign", "benign", "benign ", "malignant", "malignant.", "."], positive="Malignant")
    assert (
        table.targets.describe()
        == 'The task is binary, on 5 rows: "benign" (3), "malignant" (2). "malignant" is positive.'
    )
    assert table.unlabelled == 1
    assert table.sample(np.arange(1, 5), split_seed=0).targets.counts() == {"benign": 2, "malignant": 2}


def test_an_inferred_regression_on_whole_numbers_names_the_setting(labelled):
    table = labelled(np.random.default_rng(0).poisson(9, 400))
    assert table.targets.task.name == "regression"
    assert 'set job.task = "multiclass"' in table.notes[0]


@pytest.mark.parametrize(
    ("cells", "separator", "written"),
    [
        (["9,6", "1.234", "8"], ";", ["9.6", "1234", "8"]),
        (["1.234", "2.345", "3.456"], ",", ["1.234", "2.345", "3.456"]),
        (["7.5%", "50%", "25%"], ",", ["0.075", "0.5", "0.25"]),
        (["1.0", "0.0", "1", "0"], ",", ["1", "0", "1", "0"]),
        (["TRUE", "0", "1", "1", "False", "0"], ",", ["1", "0", "1", "1", "0", "0"]),
        (["'-1'", "'1'", "'0'"], ",", ["'-1'", "'1'", "'0'"]),
    ],
)
def test_a_label_is_written_as_its_class_or_as_a_plain_number(labelled, cells, separator, written):
    table = labelled(cells, separator=separator)
    assert (
        label_columns(table.targets.task.label_columns(table.targets.values, table.targets.classes))[0].to_list()
        == written
    )


@pytest.mark.parametrize("seed", range(25))
def test_a_split_is_a_stratified_partition_that_leaves_each_class_a_training_row(seed):
    random = np.random.default_rng(seed)
    sizes = [1, 2, *random.integers(20, 200, size=3)]
    classes = random.permutation(np.repeat(np.arange(5), sizes))
    job = JobSettings(test_fraction=random.uniform(0.1, 0.4), validation_fraction=random.uniform(0, 0.3))
    ids, targets = (
        pl.Series(map(str, range(len(classes)))),
        Targets(task_named("multiclass"), list("01234"), np.eye(5)[classes]),
    )
    parts = split_rows(job, ids, pl.DataFrame(), targets, seed=seed)
    assert (np.sum(list(parts), axis=0) == 1).all()
    assert parts.test.sum() == np.ceil(job.test_fraction * len(classes))
    assert np.bincount(classes[parts.test], minlength=5) == pytest.approx(job.test_fraction * np.array(sizes), abs=2)
    assert set(classes[parts.train]) == set(range(5))


def held_out(labels, home, **job):
    config, targets = Federation(job=job), Targets(task_named("binary"), ["0", "1"], labels[:, None])
    ids, seed = pl.Series(map(str, range(len(labels)))), split_seed(config, targets.values, home=home)
    return set(ids.filter(split_rows(config.job, ids, pl.DataFrame(), targets, seed=seed).test))


@pytest.mark.parametrize("seed", [None, 0])
def test_the_test_rows_stay_put_when_a_label_is_corrected_or_a_row_added(tmp_path, seed):
    labels = (np.random.default_rng(0).random(1000) < 0.3).astype(float)
    first = held_out(labels, tmp_path, seed=seed)
    assert held_out(labels, tmp_path, seed=seed) == first
    for changed in np.r_[1 - labels[0], labels[1:]], np.r_[labels, 1]:
        assert len(held_out(changed, tmp_path, seed=seed) ^ first) <= 4
    assert (tmp_path / "split-seeds.json").stat().st_mode & 0o077 == 0


def test_a_seed_repeats_a_split_elsewhere_but_only_for_those_who_know_every_label(tmp_path):
    labels = (np.random.default_rng(0).random(1000) < 0.3).astype(float)
    first = held_out(labels, tmp_path / "first", seed=0)
    assert held_out(labels, tmp_path / "second", seed=0) == first
    assert len(held_out(np.r_[1 - labels[0], labels[1:]], tmp_path / "guess", seed=0) & first) < 70
    assert len(held_out(labels, tmp_path / "a") & held_out(labels, tmp_path / "b")) < 70


@pytest.mark.parametrize("protection", ["sealed", "open"])
def test_only_a_split_that_no_client_sees_depends_on_the_labels(tmp_path, protection):
    tested = []
    for seed in 0, 1:
        labels = np.random.default_rng(seed).integers(2, size=200)
        pl.DataFrame({"id": np.arange(200), "y": labels}).write_csv(path := tmp_path / f"{seed}.csv")
        config = Federation(job={"seed": 0, "protection": protection}, server={"data": path, "id": "id", "label": "y"})
        secret = split_seed(config, labels, home=tmp_path)
        tested.append(LabelledTable(config).sample(np.arange(200), split_seed=secret).parts.test)
    assert np.array_equal(*tested) == (protection == "open")
