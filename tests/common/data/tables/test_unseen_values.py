"""Values in rows to score that training wrote otherwise, or never had."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from colonnade_common.config.table import TableSettings
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.scoring import Pipeline
from colonnade_common.data.tables import Profile, read_table
from colonnade_common.data.tables.reader import read_records
from colonnade_common.errors import DataError

SETTINGS = TableSettings(id="id")


@pytest.fixture
def trained(tmp_path):
    """Train on a column of `values`. Return what the model gets for one cell, and whether that counts as blank."""

    def trained(values, labels=None):
        frame = pd.DataFrame({"id": [f"P{row}" for row in range(12 * len(values))], "x": values * 12})
        if labels:
            pyreadstat.write_sav(frame, path := tmp_path / "table.sav", variable_value_labels={"x": labels})
        else:
            frame.to_csv(path := tmp_path / "table.csv", index=False)
        table = read_table(path, SETTINGS, section="server")
        readings = Profile.from_state(Profile.fit(table).state()).readings
        pipeline = Pipeline(Preparation.fit(table.features, np.arange(len(table)), [], seed=0), None, raw=True)
        own = pipeline.transform(table.features, np.arange(len(values))).tolist()

        def reading(cell):
            """Return the one of `values` that `cell` is scored as, or None for a blank."""
            rows = [{"id": "P0", "x": cell}]
            asked = read_records(rows, SETTINGS, section="server", columns=pipeline.columns, readings=readings)
            [got] = pipeline.transform(asked.features, np.arange(1))
            assert bool(pipeline.blanks(asked.features).get("x")) == np.isnan(got).all()
            return None if np.isnan(got).all() else values[own.index(got.tolist())]

        return reading

    return trained


@pytest.mark.parametrize("values", [["no", "yes"], ["N", "Y"], [False, True], ["F", "T"], [0, 1]])
def test_yes_and_no_are_read_in_any_usual_spelling(trained, values):
    reading = trained(values)
    for spellings in (False, True), ("No", "YES"), ("n", "Y"), ("false", "TRUE"), (0, 1), (0.0, "1"):
        assert [*map(reading, spellings)] == values


@pytest.mark.parametrize(
    ("values", "cell", "expected"),
    [
        (["no", "yes", "maybe"], True, "yes"),
        (["no", "yes", "maybe"], 1, None),
        (["no", "yes"], 2, None),
        (["no", "yes"], "ja", None),
        (["F", "M"], False, None),
        (["N", "S", "E", "W"], "no", None),
        (["T", "N", "M"], True, None),
    ],
)
def test_what_is_not_clear_counts_as_blank(trained, values, cell, expected):
    assert trained(values)(cell) == expected


def test_a_boolean_is_no_quantity(trained):
    with pytest.raises(DataError, match="where a number belongs"):
        trained([1, 2])(True)


def test_a_code_is_read_as_the_label_that_training_had_for_it(trained):
    reading = trained([1, 2], {1: "No", 2: "Yes", 9: "Refused"})
    assert [*map(reading, [1, 2, 2.0, "2", "2.0", "Yes", True, False, 9, 3])] == [1, 2, 2, 2, 2, 2, 2, 1, None, None]
    reading = trained(["M", "F"], {"M": "Male", "F": "Female"})
    assert [*map(reading, ["F", "Female", "M", "X"])] == ["F", "F", "M", None]
