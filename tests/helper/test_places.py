"""The helper deals only for rows that the server may take."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from colonnade_common.models.plan import JoinedTable, ScoringPlan
from colonnade_helper.alignment import Matched


def check(plan, places):
    async def receive(_):
        return SimpleNamespace(places=[np.array(places)])

    server = SimpleNamespace(receive=receive, array=lambda values, *_: values, violation=ValueError)
    return asyncio.run(Matched({"lab": np.array([True, False, True])}).receive_places(plan, server))["lab"].tolist()


def test_in_training_any_period_of_a_matched_person_may_be_taken():
    plan = SimpleNamespace(joined={"lab": JoinedTable(rows=13, periods=4, optional=True)}, joined_rows=4)
    assert check(plan, [0, 3, 8, 12]) == [0, 3, 8, 12]
    for place, words in (4, "not matched"), (7, "not matched"), (13, "outside"):
        with pytest.raises(ValueError, match=words):
            check(plan, [0, 3, 8, place])


def test_in_scoring_each_row_takes_a_period_of_its_own_person():
    plan = ScoringPlan.model_construct(test=2, periods={"lab": 4})
    assert check(plan, [3, 4]) == [3, 4]
    with pytest.raises(ValueError, match="other people"):
        check(plan, [3, 2])
