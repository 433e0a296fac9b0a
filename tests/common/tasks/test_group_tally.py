"""Which of a client's groups are shown."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from colonnade_common.tasks import task_named
from colonnade_common.tasks.group_tally import GroupTally, People
from colonnade_common.tasks.spec import EVALUATING
from colonnade_common.tasks.tally import MARGIN_BITS, Scope, Truth
from common.shares.harness import plain, real


def judged(groups, labels, margins, people):
    async def program(engine):
        tally = GroupTally(task_named("binary"), Scope(len(groups), 1), groups.max() + 1)
        members, least = real(engine, np.eye(groups.max() + 1)[groups], 0), real(engine, [10], 0, 2**26)
        shared = real(engine, margins[:, None], MARGIN_BITS, 2**24)
        return await tally.judge_groups(shared, Truth(labels[:, None] * 1.0), members, least, people)

    return plain(program, declared=EVALUATING)


@pytest.mark.parametrize(
    ("held", "lacked", "rows_each", "shown"),
    [
        (30, 0, 1, [True, True, True]),
        (0, 30, 1, [True, True, True]),
        (0, 4, 1, [True, False, False]),
        (3, 30, 1, [True, False, False]),  # those whom the client lacks are no cover
        (6, 0, 2, [True, False, False]),  # someone with a row of each class is one person
    ],
)
def test_no_figure_is_about_a_few_people(held, lacked, rows_each, shown):
    sizes = [80, 60, (held + lacked) * rows_each]
    groups, rows = np.repeat(np.arange(3), sizes), np.arange(sum(sizes))
    labels, margins = rows % 2, np.random.default_rng(0).normal(size=len(rows))
    people = People(np.where(groups == 2, 140 + (rows - 140) // rows_each, rows), rows < len(rows) - lacked)
    found = judged(groups, labels, margins, people)
    assert [own is not None for own in found] == shown
    assert found[0].metrics["auc"] == pytest.approx(roc_auc_score(labels[:80], margins[:80]), abs=0.002)
