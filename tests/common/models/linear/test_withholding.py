"""Which effects a party gives up, and how its notes name them."""

from types import SimpleNamespace

import numpy as np

from colonnade_common.data.contrast import Contrast
from colonnade_common.models.linear.effects import Turn
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.linear.notes import Cause


def test_in_a_wide_table_only_true_copies_count_as_copied():
    for seed in range(5):
        random = np.random.default_rng(seed)
        alike = random.normal(size=(60, 1)) + 0.01 * random.normal(size=(60, 30))
        x = np.c_[alike, alike[:, 0], np.ones((60, 40))]
        contrasts = [Contrast(str(j), {j: 1.0}) for j in range(31)]
        own = SimpleNamespace(input_map=Whitening.fit(x, l2=0, at_server=False), contrasts=contrasts)
        assert np.flatnonzero(Turn.of(own).copied).tolist() == [0, 30]


def test_a_note_names_its_columns_again_unless_they_are_all_that_it_lists():
    rare = list("abcd")
    assert "each of those columns" in Cause.RARE.note(columns=rare, effects=rare, coefficients=rare)
    assert "each of those columns" not in Cause.RARE.note(columns=rare, effects=rare, coefficients=[*rare, "common"])
