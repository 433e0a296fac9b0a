import pytest

from colonnade_common.errors import PolicyError
from colonnade_common.federation.policy import Policy
from colonnade_common.federation.requirements import check_defences
from colonnade_common.jobs.request import Request

FROZEN, TRAINED = {"model": "splitnn", "frozen": True}, {"model": "splitnn", "protection": "open"}
TREES, LINEAR = {"model": "trees"}, {"model": "linear"}
STRICT = {"max_code_epsilon": 8, "max_bin_epsilon": 2, "min_decorrelation": 0.5}


def check(policy, job, privacy):
    return check_defences(Policy(**policy), Request(kind="train", privacy=privacy, **job))


@pytest.mark.parametrize(
    ("policy", "job", "privacy"),
    [
        ({}, LINEAR, {}),
        ({}, TREES, {"bin_epsilon": 9, "code_epsilon": 1}),
        (STRICT, FROZEN, {"code_epsilon": 8}),
        (STRICT, TREES, {"bin_epsilon": 1}),
        (STRICT, {"model": "splitnn"}, {}),
        ({"allow_open": True}, TRAINED, {}),
        (STRICT, {**TRAINED, "select": True}, {"decorrelation": 0.5}),
    ],
)
def test_a_job_that_meets_a_requirement_is_served(policy, job, privacy):
    assert check(policy, job, privacy) is None


@pytest.mark.parametrize(
    ("policy", "job", "privacy", "message"),
    [
        (STRICT, FROZEN, {}, "code_epsilon at most 8"),
        (STRICT, FROZEN, {"code_epsilon": 8.1}, "code_epsilon at most 8"),
        (STRICT, FROZEN, {"code_epsilon": 1, "code_delta": 0.01}, "code_delta at most"),
        (STRICT, TRAINED, {"decorrelation": 0.4, "code_epsilon": 1}, "decorrelation at least 0.5"),
        (STRICT, TREES, {"bin_epsilon": 3}, "bin_epsilon at most 2"),
        (STRICT, LINEAR, {"bin_epsilon": 1}, "requires a defence"),
        (STRICT, {**TREES, "select": True}, {"bin_epsilon": 1}, r"Remove \[select\]"),
        ({"max_bin_epsilon": 2}, FROZEN, {"code_epsilon": 1}, 'model = "trees"'),
        ({}, TRAINED, {"decorrelation": 9}, "refuses an open job"),
        ({"allow_open": True}, {**TREES, "protection": "open"}, {}, "without bin_epsilon"),
        ({**STRICT, "allow_open": True}, TRAINED, {}, "decorrelation at least 0.5"),
    ],
)
def test_no_job_slips_past_a_defence(policy, job, privacy, message):
    with pytest.raises(PolicyError, match=message):
        check(policy, job, privacy)
