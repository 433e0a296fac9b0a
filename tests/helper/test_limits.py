from unittest.mock import Mock

import numpy as np
import pytest

from colonnade_common.alignment.notes import Notes
from colonnade_common.errors import PeerError, PolicyError
from colonnade_common.shares.masks import Masks
from colonnade_common.wire.session_pb2 import Limits
from colonnade_helper.limits import ListLimits, check_permits

LIMITS = ListLimits({"lab": Limits(most_ids=5000, min_rows=50, min_match=0.02), "bank": Limits()})


def check(listed, matched):
    return LIMITS.check(listed, dict.fromkeys(LIMITS.by_client, np.arange(listed) < matched))


@pytest.mark.parametrize(("listed", "matched"), [(5000, 100), (100, 50)])
def test_a_list_at_the_limits_passes(listed, matched):
    assert check(listed, matched) is None


def test_a_longer_list_than_was_approved_is_refused():
    with pytest.raises(PolicyError, match="longer than lab has approved"):
        check(5001, 5001)


def test_too_few_matches_get_one_answer_whatever_their_number():
    answers = set()
    for listed, matched in (5000, 99), (5000, 0), (100, 49), (1, 1):
        with pytest.raises(PolicyError) as refusal:
            check(listed, matched)
        answers.add(refusal.value.public)
    assert len(answers) == 1 and not any(map(str.isdigit, answers.pop()))


@pytest.mark.parametrize("fault", ["too many", "used before", "absent"])
def test_a_lookup_needs_a_fresh_permit_for_as_many_ids(fault):
    client, helper = (Notes(Masks(bytes(32))) for _ in range(2))
    server = Mock(violation=PeerError)
    check_permits(3, first := {"lab": client.seal(np.array([3]))}, {"lab": helper}, server)
    permits = {"too many": {"lab": client.seal(np.array([2]))}, "used before": first, "absent": {}}[fault]
    with pytest.raises(PeerError, match="lab has not permitted"):
        check_permits(3, permits, {"lab": helper}, server)
