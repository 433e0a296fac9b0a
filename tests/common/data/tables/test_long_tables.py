"""Rows of one ID that are different events or measures are not settled by `duplicates` alone."""

import numpy as np
import pandas as pd
import pytest

from colonnade_common.errors import ConfigError, DataError

PEOPLE = 40


def long(name, values, levels=None, seed=0):
    """Each person has a row for each of `values`, whose measurement lies near its level."""
    random = np.random.default_rng(seed)
    x = np.tile(levels or [50] * len(values), PEOPLE) + random.normal(size=PEOPLE * len(values)).round(1)
    ids = np.repeat([f"p{person}" for person in range(PEOPLE)], len(values))
    return pd.DataFrame({"id": ids, name: values * PEOPLE, "x": x})


def csv(frame):
    return frame.to_csv(index=False)


DATED = [
    ("seen", ["2024-01", "2024-02", "2024-03"]),
    ("seen", ["13.01.2024", "02.02.2024"]),
    ("seen", [20240113, 20240202]),
    ("study_day", [3, 40]),
]


@pytest.mark.parametrize(("name", "times"), DATED)
@pytest.mark.parametrize("rule", ["error", "last", "aggregate"])
@pytest.mark.parametrize("excluded", [False, True])
def test_dated_events_are_refused_with_the_key_that_matches_them(read, name, times, rule, excluded):
    with pytest.raises(DataError, match=rf'different times.*id = \["id", "{name}"\].*across = \["{name}"\]') as caught:
        read(csv(long(name, times)), duplicates=rule, exclude=[name] * excluded)
    assert '"last"' not in str(caught.value) and '"aggregate"' not in str(caught.value)


@pytest.mark.parametrize(("name", "times"), DATED)
def test_the_first_of_dated_rows_is_kept_only_if_it_is_the_earliest(read, name, times):
    frame = long(name, times)
    assert read(csv(frame), duplicates="first").features["x"].to_list() == frame["x"][:: len(times)].tolist()
    with pytest.raises(DataError, match="different times"):
        read(csv(frame[::-1]), duplicates="first")


@pytest.mark.parametrize("rule", ["error", "first", "last", "aggregate"])
@pytest.mark.parametrize(
    "frame",
    [
        long("test", ["hba1c", "sodium", "hdl"], [6, 140, 50]),
        long("test", ["pulse", "diastolic"]),
        long("test", ["hba1c", "sodium"] * 3, [6, 140] * 3),
        long("test", [50912, 50983, 50852], [6, 140, 50]),
    ],
    ids=["names", "one scale", "each measured thrice", "codes"],
)
def test_several_measures_are_refused(read, frame, rule):
    with pytest.raises(DataError, match=r'differ in "test", which seems to name different measures'):
        read(csv(frame.sample(frac=0.8, random_state=0)), duplicates=rule)


def test_the_site_confirms_each_column_by_name(read):
    frame = long("arm", ["left", "right"]).assign(seen=["2024-01-01", "2024-01-02"] * PEOPLE)
    with pytest.raises(DataError, match=r'duplicates_across = \["seen", "arm"\]'):
        read(csv(frame), duplicates="aggregate", duplicates_across=["seen"])
    table = read(csv(frame), duplicates="aggregate", duplicates_across=["seen", "arm"])
    assert table.features["x"].to_list() == pytest.approx(frame.groupby("id", sort=False)["x"].mean().tolist())
    with pytest.raises(ConfigError, match='no column "sen" for duplicates_across'):
        read(csv(frame), duplicates_across=["sen"])


@pytest.mark.parametrize("seed", range(5))
def test_repeated_measurements_of_one_thing_need_no_confirmation(read, tmp_path, seed):
    random, frame = np.random.default_rng(seed), long("born", ["1980-01-31"] * 3, seed=seed)
    frame = frame.assign(
        pulse=random.integers(50, 110, len(frame)),
        pain=random.integers(0, 5, len(frame)),
        ward=random.choice(["east", "west", "north"], len(frame)),
        scan=[[row] for row in range(len(frame))],
    )
    frame.to_parquet(tmp_path / "lab.parquet")
    assert len(read(tmp_path / "lab.parquet", duplicates="aggregate", exclude=["scan"])) == PEOPLE


def test_a_saved_model_goes_on_scoring_dated_rows(read):
    frame = long("seen", ["2024-01", "2024-02"])
    table = read(csv(frame), duplicates="last", columns={"x": "number"})
    assert table.features["x"].filter(table.ids.is_not_null()).to_list() == frame["x"][1::2].tolist()
