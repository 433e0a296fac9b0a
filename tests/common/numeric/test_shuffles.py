"""Shuffles, and the risk sets that are built on them, against their definitions."""

import numpy as np
import pytest

from colonnade_common.models.risk_sets import RiskSets
from colonnade_common.numeric.products import masked, switch
from colonnade_common.numeric.shuffles import Groups, Shuffle
from colonnade_common.numeric.wide import FAR, NEAR, Wide
from colonnade_common.shares.values import concatenate
from colonnade_common.tasks.follow_up import FollowUp
from common.shares.harness import computed, names, plain, real, run, scattered

ROWS = 40
RANDOM = np.random.default_rng(0)
VALUES, ORDER, KEYS = RANDOM.integers(-99, 99, (ROWS, 2)), RANDOM.permutation(ROWS), RANDOM.integers(9, size=ROWS)


@pytest.mark.parametrize(("owner", "parties"), [("server", 2), ("c1", 3)])
def test_a_shuffle_gives_its_owners_order_and_can_be_undone(owner, parties):
    async def program(engine):
        shuffle = await Shuffle.of(engine, lambda: ORDER, ROWS, owner=owner)
        moved = await shuffle(scattered(engine, VALUES))
        return concatenate([moved, await shuffle.undo(moved)], 1)

    assert computed(program, parties).tolist() == np.hstack([VALUES[ORDER], VALUES]).tolist()


def test_neither_a_client_nor_the_helper_has_the_order():
    views = run(lambda engine: Shuffle.of(engine, lambda: ORDER, ROWS), names(2)).results
    assert views["c1"].hidden is None and views["helper"].rest is None
    assert views["helper"].hidden[views["c1"].rest].tolist() == ORDER.tolist() != views["c1"].rest.tolist()


def test_groups_sum_their_rows_wherever_they_stand():
    async def program(engine):
        groups, values = await Groups.of(engine, lambda: KEYS, ROWS), scattered(engine, VALUES)
        return concatenate([await groups.totals(values), await groups.earlier(values)], 1)

    same = KEYS[:, None] == KEYS
    assert computed(program, 3).tolist() == np.hstack([same @ VALUES, np.tril(same, -1) @ VALUES]).tolist()


@pytest.mark.parametrize("span", [NEAR, FAR])
@pytest.mark.parametrize("staggered", [False, True])
def test_sums_of_exponentials_over_risk_sets_keep_their_digits(span, staggered):
    random = np.random.default_rng(1)
    times = random.integers(1, 12, ROWS)
    later = [random.integers(0, times), random.integers(3, size=ROWS)] * staggered
    own = FollowUp.of(np.column_stack([random.random(ROWS) < 0.7, times, *later]))
    ranked, x = own[own.order()], np.linspace(span.lowest + 4, span.highest, ROWS)[:, None]

    async def program(engine):
        sets = await RiskSets.of(engine, lambda: own, ROWS, staggered=staggered)
        sets, _ = await sets.efron(seen := await switch(sets.events(ROWS)))
        sums = await (await Wide.exp(real(engine, x, 24), span)).summed(sets, seen)
        means = await sums.means(await masked(real(engine, VALUES / 64, 20)), total=200, bits=24)
        return concatenate([await seen.times(sums.logarithms), await sums.portions(most=ROWS), means], 1)

    seen, together = ranked.events[:, None], ranked.strata[:, None] == ranked.strata
    tied = together & (ranked.times[:, None] == ranked.times) & ranked.events & seen
    weights = (ranked.at_risk(ranked.times) & together) - tied * (np.tril(tied, -1).sum(1) / tied.sum(1).clip(1))[
        :, None
    ]
    sums = weights @ (e := np.exp(x))
    means = seen * (weights @ (e * VALUES / 64)) / sums
    expected = np.hstack([seen * (np.log(sums) - span.highest), e * (weights.T @ (seen / sums)), means])
    assert computed(program, 2) / 2.0 ** plain(program).bits == pytest.approx(expected, abs=1e-3)
