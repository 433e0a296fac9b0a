"""What times, entries and strata that the server chooses can make of a Cox model's figures."""

import asyncio

import numpy as np
import pytest

from colonnade_common.tasks import task_named
from colonnade_common.tasks.in_the_clear import judge_scores
from common.models.linear.analyses import fitted
from common.models.linear.test_analyses import DEALT, people

TERMS = ["s", "lab.u"]


def is_tested(table):
    return "proportional_hazards" in fitted(table, TERMS, **DEALT)["terms"]["lab.u"]


@pytest.mark.parametrize(("apart", "expected"), [(1, False), (9, False), (10, True)])
def test_the_test_of_proportional_hazards_is_not_the_residual_of_a_few_people(apart, expected):
    rows = np.arange(300)
    assert is_tested(people().assign(y=1 * (rows < 150), time=np.where(rows < apart, 1, 2 + rows // 150))) == expected


def test_people_who_are_alone_at_risk_do_not_make_up_that_number():
    rows = np.arange(300)
    alone = (rows > 0) & (rows <= 20)
    times = np.where(alone, rows + 10, np.where(rows, 2 + rows // 150, 1))
    assert not is_tested(people().assign(y=1 * (rows < 150), time=times, stratum=rows * alone))


def test_the_baseline_is_not_the_hazard_of_one_person_who_entered_first():
    table = people(survival=True).assign(entry=0.5)

    def baseline():
        return fitted(table, TERMS, times=[5], **DEALT)["baseline_survival"][0]["survival"]

    assert baseline()
    table.loc[0, ["y", "entry", "time"]] = 1, 0, 0.25
    assert baseline() is None


def test_a_long_table_has_room_for_clustered_errors():
    table = people(140_000, survival=True, days=3000).assign(centre=np.arange(140_000) // 2)
    effect = fitted(table.assign(y=1), ["s"], group="centre", **DEALT)["effects"]["s"]
    assert effect["std_error"] == pytest.approx(140_000**-0.5, rel=0.2)


@pytest.mark.parametrize("sizes", [[2] * 10_000, [2] * 500 + [100] * 30 + [600]])
def test_the_c_index_of_many_rows_has_the_pairs_of_every_stratum(sizes):
    random, strata = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    risks = random.normal(size=len(strata)) * np.where(np.array(sizes)[strata] > 100, 3, 1)
    times = random.exponential(np.exp(-risks))
    groups = np.split(np.c_[risks, times], np.cumsum(sizes)[:-1])
    right = sum(((own[:, :1] > own[:, 0]) & (own[:, 1:] < own[:, 1])).sum() for own in groups)
    order = random.permutation(len(strata))
    labels = np.c_[np.ones(len(strata)), times, -np.ones(len(strata)), strata][order]
    found = asyncio.run(judge_scores(task_named("survival"), labels, risks[order, None]))
    assert found.metrics["c_index"] == pytest.approx(right / sum(n * (n - 1) / 2 for n in sizes), abs=0.001)
