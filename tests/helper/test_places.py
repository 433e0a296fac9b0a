"""What the helper lets a server pick from a client's table."""

import asyncio
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest

from colonnade_common.errors import PeerError, PolicyError
from colonnade_common.models.plan import LearningPlan, ScoringPlan
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.wire.session_pb2 import Limits
from colonnade_helper.alignment import Matched
from colonnade_helper.limits import ListLimits

# Of the lab's 100 rows, the first 60 are matched. Row 100 stands for those whom it lacks.
MATCHED = Matched({"lab": np.arange(100) < 60}, 200, ListLimits({"lab": Limits(min_rows=50)}))


def pick(places, periods=1, **claims):
    widths = {"server": 1, "lab": 1}
    plan = LearningPlan(
        groups=[["server"], ["lab"]],
        columns=widths,
        widths=widths,
        tables={"lab": {"rows": 100 * periods + 1, "periods": periods, "optional": True}},
        train=len(places),
        **claims,
    )
    return send(plan, places)


def send(plan, places):
    server = Mock(violation=PeerError, array=lambda tensor, *_: tensor)
    server.receive = AsyncMock(return_value=Mock(places=[np.array(places)]))
    return asyncio.run(MATCHED.receive_places(plan, server))["lab"].tolist()


def test_enough_people_may_be_picked_as_often_as_the_plan_says():
    places = [*range(50), *range(50), *[100] * 9, *[NOWHERE] * 9]
    assert pick(places, repeats=2, people=200) == places


def test_any_period_of_a_matched_person_may_be_picked():
    places = [*range(0, 120, 4), *range(123, 240, 4), 400, 400]
    assert pick(places, periods=4) == places


def test_in_scoring_each_row_takes_a_period_of_its_own_person():
    plan = ScoringPlan.model_construct(test=2, periods={"lab": 4})
    assert send(plan, [3, 4]) == [3, 4]
    with pytest.raises(PeerError, match="other people"):
        send(plan, [3, 2])


@pytest.mark.parametrize(
    ("places", "claims", "error", "words"),
    [
        (range(61), {}, PeerError, "not matched"),
        ([*range(60), 0], {}, PeerError, "more often than its plan says"),
        (range(60), {"people": 201}, PeerError, "more people than are matched"),
        ([*range(49), *[100] * 99], {}, PolicyError, "min_rows is 50"),
        ([*range(49), *[NOWHERE] * 99], {}, PolicyError, "min_rows is 50"),
        ([*range(0, 240, 4), 240], {"periods": 4}, PeerError, "not matched"),
        ([*range(0, 240, 4), 1], {"periods": 4}, PeerError, "more often than its plan says"),
        (range(196), {"periods": 4, "repeats": 4}, PolicyError, "min_rows is 50"),
        ([100] * 99, {}, PolicyError, "min_rows is 50"),
        ([*range(60), *[0] * 15], {"repeats": 16}, PolicyError, "min_rows is 50"),
    ],
)
def test_other_places_are_refused(places, claims, error, words):
    with pytest.raises(error, match=words):
        pick(places, **claims)
