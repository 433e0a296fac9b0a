"""Rows of a client's table that the client does not know, against picking them in the clear."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from colonnade_common.numeric import columns as columns_module
from colonnade_common.numeric.columns import Columns, Layout
from colonnade_common.numeric.join import NOWHERE, JobRows
from colonnade_common.programs.select.inputs import CandidateColumns, Targets, orthonormal_targets
from colonnade_common.programs.select.program import Select
from colonnade_common.shares.matrices import Product, add_times
from colonnade_common.shares.ring import WIDE
from common.programs.problems import problem
from common.shares.harness import ANYTHING, names, plain, run


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("size", [30, 400])
@pytest.mark.parametrize("groups", [[["c1"]], [["c1"], ["c2"]], [["c1", "c2"], ["c3"]]])
def test_products_with_joined_columns_are_exact(groups, size, large, monkeypatch, tmp_path):
    monkeypatch.setattr(columns_module, "MEMORY_BYTES", 0 if large else 1 << 29)
    random, rows = np.random.default_rng(size), 50
    parties = ["server", *(party for group in groups for party in group)]
    layout = Layout([["server"], *groups], dict.fromkeys(parties, 3))
    tables = {party: random.integers(-99, 99, (rows if party == "server" else size, 3)) / 4 for party in parties}
    places = {party: random.integers(size, size=rows) for party in parties[1:]}  # some rows come twice
    if len(groups[0]) > 1:
        places["c1"][::2] = places["c2"][1::2] = NOWHERE
    picked = {p: tables[p][places[p]] * (places[p] != NOWHERE)[:, None] for p in parties[1:]}
    matrix = np.hstack([tables["server"], *(sum(picked[party] for party in group) for group in groups)])
    v, w = random.integers(-9, 9, (layout.width, 2)), random.integers(-9, 9, (2, rows))

    async def program(engine):
        known = places if engine.deals or engine.holds("server") else {}
        job = JobRows.of(engine, rows, dict.fromkeys(places, size), known)
        shared = await Columns.share(engine, layout, lambda p, block: tables[p][block], rows=job, bits=2, bound=25)
        right, left = (engine.input("server", x.copy, x.shape, bits=0, bound=9) for x in (v, w))
        found = await shared.times(right), await shared[10:].premultiplied(left[:, 10:]), await shared.grams(left)
        return [await engine.open(value, to="everyone", what=ANYTHING) for value in found]

    for found in plain(program, parties), run(program, parties, scratch=tmp_path).results["c1"]:
        np.testing.assert_array_equal(found[0], matrix @ v)
        np.testing.assert_array_equal(found[1], w[:, 10:] @ matrix[10:])
        np.testing.assert_array_equal(found[2], np.einsum("kn,ni,nj->kij", w, matrix, matrix))


def sick_cohort(seed, rows, crowd):
    """Return a cohort, its labels, and the others in the clients' tables.

    After the server's two, the cohort's columns lie five deviations out, have a tenth of the spread, or are constant.
    """
    random = np.random.default_rng(seed)
    causes = random.normal(size=(rows, 7))
    logits = causes[:, :6] @ [0.4, -0.3, 0.9, -0.9, 0.8, 0.5] + 0.6 * causes[:, 2] * causes[:, 3]
    x = causes * [1, 1, 1, 0.1, 0.1, 1, 0] + [0, 0, 5, 5, 0.3, 0, 1]
    others = random.normal(size=(rows * (crowd - 1), 7))
    others[:, 6] = others[:, 6] > 1
    return x, (random.random(rows) < 1 / (1 + np.exp(-logits))).astype(int), others


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize(("model", "settings"), [("trees", {"rounds": 40, "depth": 3}), ("splitnn", {})])
def test_the_sickest_fiftieth_of_a_table_is_learnt_as_well_as_by_itself(model, settings, seed):
    x, y, others = sick_cohort(seed, 6000, 50)
    x[::9, 5], others[::9, 5] = (np.nan if model == "trees" else 0,) * 2
    whole = np.vstack([x, others])
    centre, spread = np.where(np.arange(7) > 1, [np.nanmean(whole, 0), np.nanstd(whole, 0)], [[0], [1]])
    joined = problem(
        model,
        "binary",
        (x - centre) / spread,
        y,
        (2, 3, 2),
        train=3000,
        settings=settings,
        others=(others - centre) / spread,
    )
    own = (x - np.nanmean(x, 0)) / np.nanstd(x, 0).clip(1e-9)
    alone = problem(model, "binary", own, y, (2, 3, 2), train=3000, settings=settings)
    hidden, shown = (roc_auc_score(y[3000:], posed.plain()[2]) for posed in (joined, alone))
    print(model, hidden, shown)
    assert shown > 0.8 and hidden == pytest.approx(shown, abs=0.01)


@pytest.mark.parametrize("crowd", [1, 30])
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("linear", {"tolerance": 0.1}),
        ("trees", {"rounds": 2, "depth": 2, "bins": 8}),
        ("splitnn", {"epochs": 2, "head": [4]}),
    ],
)
def test_a_joined_fit_equals_the_plain_program_bit_for_bit(model, settings, crowd):
    x, y, others = sick_cohort(0, 200, crowd)
    posed = problem(model, "binary", x, y, (2, 3, 2), train=150, validation=20, settings=settings, others=others)
    np.testing.assert_array_equal(posed.run().results["server"][2], posed.plain()[2])


@pytest.mark.parametrize("seed", range(4))
def test_selection_on_a_sick_cohort_keeps_what_it_keeps_alone(seed):
    x, y, others = sick_cohort(seed, 400, 50)
    noise = np.random.default_rng(seed).normal(size=(20_000, 3))
    noise[:400, 2] = np.arange(400) < 3  # common in the table, and rare in the cohort
    table, parties = np.hstack([np.vstack([x, others])[:, 2:], noise]), names(2)
    targets, order = orthonormal_targets(y[:, None] * 1.0), np.random.default_rng(0).permutation(len(table))

    def selected(own, firsts=None, **joined):
        held = {"server": CandidateColumns.of(x[:, :2]), "c1": own}
        widths = {party: len(columns.positions) for party, columns in held.items()}
        plan = Select(
            settings={"keep": 7},
            outputs=1,
            groups=[[p] for p in parties],
            columns=widths,
            widths=widths,
            train=400,
            shown=["c1"],
            **joined,
        )
        places = {"c1": np.argsort(order)[:400]} if joined else {}
        found = plain(
            lambda engine: plan.run(engine, held, Targets(targets, firsts), places=places),
            parties,
            declared=plan.openings,
        )
        return own.positions[found.kept["c1"]].tolist(), found.f_statistics["c1"]

    kept, statistics = selected(CandidateColumns.of(table, order), tables={"c1": {"rows": len(table)}})
    expected, pooled = selected(CandidateColumns.of(table[:400]))
    assert kept == expected and len(kept) >= 3
    assert statistics == pytest.approx(pooled, rel=2e-3, abs=1e-3)
    repeated = {"tables": {"c1": {"rows": len(table)}}, "repeats": 128}
    assert not selected(CandidateColumns.of(table, order), np.arange(400) % 100 == 0, **repeated)[0]


def test_a_network_clamps_a_cell_in_scoring_as_it_did_in_training():
    x, y, others = sick_cohort(0, 300, 30)
    x[:, 3], others[:, 3] = 0, others[:, 3] > 0
    x[298:] = x[297]
    x[298:, 3] = 2, 4  # constant in the training rows, so that both lie beyond the clamp
    posed = problem("splitnn", "binary", x, y, (2, 3, 2), train=200, settings={"epochs": 2}, others=others)
    usual, far, further = posed.plain()[2][-3:, 0]
    assert usual != far == further


@pytest.mark.parametrize("count", [2, 3])
def test_no_party_but_all_together_can_unmask_columns_that_nobody_owns(count):
    """Products across parties stand among the server's columns, and their cells would give a client's away."""
    parties, cells = names(count), np.arange(12).reshape(6, 2)

    async def program(engine):
        async def computed(group, block):
            return engine.input(parties[1], lambda: cells[block], (6, 2), bits=0, bound=12)

        layout = Layout([["server"]], {"server": 2})
        own = await Columns.share(engine, layout, None, rows=6, bits=0, bound=12, computed=computed, unowned=["server"])
        if not engine.deals:
            identity = Product(add_times, np.eye(2, dtype=WIDE), (6, 2))
            return [await kept["server"].compute(identity, range(6)) for kept in (own.matrices, own.masks)]

    found = run(program, parties).results
    unmasked = found["server"][0] - sum(found[party][1] for party in parties)
    assert (unmasked == cells).all()
    assert all((unmasked + found[party][1] != cells).all() for party in parties)
