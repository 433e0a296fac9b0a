"""Which columns are about too few of the training rows, decided on shares, against counts in the clear."""

import numpy as np
import pytest

from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.owners import Scarcity, scarcity_of, scarcity_on_shares
from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.limbed import Limbed
from common.shares.harness import computed, plain, whole

NONE, CONSTANT, RARE, SINGLING = Scarcity


def deciding(cohort, others, counted=True):
    table = np.vstack([cohort, others])
    whitening = Whitening.fit(table, l2=1, at_server=False)
    inputs, length = whitening.apply(cohort, []), 1.02 * (2 * len(table)) ** 0.5

    async def program(engine):
        layout, reach = Layout([["c1"]], {"c1": whitening.width}), length * whitening.width
        columns = await Limbed.share(
            engine, layout, lambda _, rows: inputs[rows], rows=len(inputs), bits=22, reach=reach, length=length
        )
        return await scarcity_on_shares(
            columns, {"c1": table.shape[1]}, lambda: np.full(len(inputs), counted), lambda _: whitening.turn()
        )

    return program


def decided(*tables):
    return whole([plain(deciding(*tables), ["server", "c1"])]).tolist()


def general(rows, columns):
    return np.random.default_rng(1).normal(size=(rows, columns))


@pytest.mark.parametrize("rows", [200, 1021, 1500, 30_000])
def test_fewer_than_five_rows_of_the_cohort_are_rare_however_common_in_the_table(rows):
    random, cohort = np.random.default_rng(0), np.full((rows, 9), 3.0)
    for count in range(7):
        cohort[random.choice(rows, count, replace=False), count] += random.choice([-1, 1], count)
    cohort[:, 7], cohort[:, 8] = np.arange(rows) % 2, np.arange(rows) < rows // 2
    assert decided(cohort, general(5000, 9)) == [CONSTANT, *[RARE] * 4, *[NONE] * 4]


@pytest.mark.parametrize("rows", [300, 5000])
def test_a_row_that_stands_apart_is_found_alone_and_in_a_mix(rows):
    cohort, others = np.random.default_rng(0).normal(size=(rows, 6)), general(2000, 6)
    cohort[:, 1], others[:, 1] = cohort[:, 0] + 1e-2 * (np.arange(rows) == 5), others[:, 0]
    cohort[9, 4], others[0, 5] = 1e4, 1e5
    found = decided(cohort, others)
    assert SINGLING in found[:2] and found[2:] == [NONE, NONE, SINGLING, NONE]


def test_rows_without_weight_do_not_count():
    cohort = np.c_[np.arange(200) < 10, np.arange(200) >= 190, np.where(np.arange(200), general(200, 1)[:, 0], 1e4)]
    assert decided(cohort, general(100, 3), np.arange(200) >= 7) == [RARE, NONE, NONE]


def test_missing_cells_do_not_make_a_rare_flag_common():
    table = np.select([np.arange(400) < 3, np.arange(400) % 3 == 0], [10.0, 0], -0.1)[:, None]
    assert decided(table, table[:0]) == scarcity_of(table, table.mean(0), 1 / table.std(0)).tolist() == [RARE]


def test_shares_decide_as_the_plain_role_does():
    cohort = np.c_[general(60, 2), np.ones(60), np.arange(60) < 2]
    cohort[7, 0] = 500
    assert computed(deciding(cohort, general(300, 4)), 3).tolist() == [SINGLING, NONE, CONSTANT, RARE]
