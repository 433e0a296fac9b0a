"""Fits that are hard in fixed point, against statsmodels and NIST. One bad column costs only its own effect."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, Ridge
from statsmodels.duration.hazard_regression import PHReg

from colonnade_common.data.contrast import Contrast
from colonnade_common.models.context import Progress
from colonnade_common.models.spec import STOP
from colonnade_common.models.stored import outlines
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.roles import Plain
from common.models.linear.awkward import Table, awkward, cohort, faults, labels_for, pooled
from common.programs.problems import problem
from common.shares.harness import plain, whole


def ordinary(task, rows=500, strength=0.5, **changes):
    """Return eight normal columns, of which `changes` replaces some before the labels are drawn."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 8))
    for name, change in changes.items():
        x[:, int(name[1:])] = change(x, random)
    return Table(task, x, labels_for(task, x @ (strength * (-1.0) ** np.arange(8)), random))


def effects_of(fit):
    return [effect for own in fit.summaries.values() for effect in own["effects"].values()]


def nulls(fit):
    return [place for place, effect in enumerate(effects_of(fit)) if effect is None]


def assert_right(table, *, null=(), **tolerances):
    fit = table.fit()
    assert (faults(table, fit, **tolerances)[0], nulls(fit)) == ([], list(null))
    return fit


def level(count):
    return lambda x, _: np.isin(np.arange(len(x)), 7 * np.arange(count))


def outliers(size):
    return lambda x, random: random.normal(size=len(x)) + size * (np.arange(len(x)) < 6) * random.uniform(1, 2, len(x))


@pytest.mark.slow
@pytest.mark.parametrize("seeds", np.split(np.arange(200), 4), ids=lambda seeds: str(seeds[0]))
def test_awkward_tables_give_the_effects_of_statsmodels_or_a_true_reason(seeds):
    results = {seed: faults(table := awkward(int(seed)), table.fit()) for seed in seeds}
    assert {seed: found for seed, (found, _) in results.items() if found} == {}
    assert sum(given for _, given in results.values()) > 0.75 * 8 * len(seeds)


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 36))])
def test_a_sick_cohort_within_a_general_table_has_its_own_effects(seed):
    table = cohort(seed)
    assert_right(table, null=np.flatnonzero(np.ptp(table.x, axis=0) == 0), gap=0.01, share=0.01)


@pytest.mark.parametrize("task", ["binary", "regression", "poisson", "survival"])
@pytest.mark.parametrize(("gap", "null"), [(1e-2, []), (2e-3, []), (0, [0, 5])])
def test_a_copy_at_another_party_costs_no_other_effect(task, gap, null):
    table = ordinary(task, x5=lambda x, random: x[:, 0] + gap * random.normal(size=len(x)))
    fit = assert_right(table, null=null)
    assert (fit.summaries["server"]["converged"], fit.summaries["server"]["separated"]) == (True, False)


@pytest.mark.parametrize("size", [1e2, 1e4, 1e6])
def test_outliers_do_not_stall_a_logistic_fit(size):
    assert assert_right(ordinary("binary", x3=outliers(size))).summaries["server"]["converged"]


def test_strong_effects_are_no_separation():
    table = ordinary("binary", rows=1500, strength=12)
    assert np.abs(pooled(table)[0]).min() > 8
    assert not assert_right(table).summaries["server"]["separated"]


@pytest.mark.parametrize(("task", "outcome"), [("binary", 0), ("binary", 1), ("poisson", 0), ("survival", 0)])
def test_a_level_with_one_outcome_is_named_and_costs_only_its_own_effect(task, outcome):
    table = ordinary(task, x4=level(12))
    table.y.reshape(len(table.y), -1)[table.x[:, 4] == 1, 0] = outcome
    fit = assert_right(table, null=[4])
    assert fit.summaries["server"]["separated"] and fit.summaries["server"]["iterations"] < 20
    assert [note[:66] for note in fit.notes["c1"]] == [
        'There is no effect for "x2": "x2" predicts the outcome perfectly i'
    ]
    assert not fit.notes["c2"] and "x2" not in str(fit.notes["server"])


def test_a_level_whose_events_all_come_first_costs_only_its_own_effect():
    table = ordinary("survival", x4=level(12))
    table.y[table.x[:, 4] == 1] = np.c_[np.ones(12), table.y[:, 1].min() * np.arange(12) / 12]
    fit = table.fit()
    assert nulls(fit) == [4] and fit.summaries["server"]["separated"]
    # As its effect grows without end, the level becomes a stratum. A pooled fit on the way there loses its digits.
    limit = PHReg(table.y[:, 1], np.delete(table.x, 4, 1), table.y[:, 0], strata=table.x[:, 4], ties="efron").fit()
    effects = [effect for own in fit.summaries.values() for effect in own["effects"].values() if effect]
    assert (np.abs([effect["estimate"] for effect in effects] - limit.params) < 0.02 * limit.bse).all()
    assert [effect["std_error"] for effect in effects] == pytest.approx(limit.bse, rel=0.02)


def test_a_step_that_throws_a_rare_level_far_past_its_optimum_is_taken_back():
    random, table = np.random.default_rng(0), ordinary("binary", rows=4000, x4=level(6))
    table.y = (random.random(4000) < expit(table.x[:, 0] - 5.5)).astype(int)
    table.y[table.x[:, 4] == 1] = [1, 1, 1, 1, 1, 0]
    assert_right(table)


@pytest.mark.parametrize("noise", [1e-4, 1e-5])
def test_a_tight_fit_has_the_right_errors(noise):
    table = ordinary("regression")
    table.y = table.x.sum(axis=1) + noise * 8**0.5 * np.random.default_rng(1).normal(size=500)
    assert_right(table, share=0.005)


def test_an_exact_fit_says_that_it_has_no_errors():
    table = ordinary("regression")
    table.y = table.x.sum(axis=1)
    fit = assert_right(table, null=range(8))
    assert list(fit.summaries["c1"]["coefficients"].values()) == pytest.approx(table.x[:, 2:5].std(axis=0), rel=2e-3)


@pytest.mark.parametrize("task", ["binary", "regression", "gamma"])
def test_rows_without_weight_do_not_count(task):
    """Such rows hide a separation, make a rare level common, and hold an outlier."""
    table = ordinary(task, x1=level(9), x4=lambda x, _: np.arange(len(x)) >= 480)
    table.weights = 1.0 * (
        (np.arange(500) >= 200) & (np.arange(500) < 490) | (table.x[:, 1] == 0) & (table.x[:, 0] > 0)
    )
    table.x[np.flatnonzero(table.weights == 0)[0], 0] = 1e4
    table.y[490:], table.weights[490:] = table.y.max(axis=0), 0
    if task == "binary":
        table.y[480:490] = 0
    assert_right(table, null=[1, 4] if task == "binary" else [1])


def test_a_rare_level_leaves_the_effects_of_the_others_unless_it_is_their_reference():
    table = ordinary("binary")
    table.x[:, 2:5] = np.eye(3)[np.where(np.arange(500) < 3, 2, np.arange(500) % 2)]
    posed, found = table.posed(), {}
    for base in 0, 2:
        contrasts = [Contrast(f"x{j}", {j: 1, base: -1}, f"x{base}") for j in range(3) if j != base]
        posed.own["c1"] = replace(posed.own["c1"], contrasts=contrasts)
        fit = posed.plain()[0]
        found[base] = fit.summaries["c1"]["effects"], *fit.notes["c1"]
        assert set(fit.summaries["c1"]["coefficients"].values()) == {None}
    estimates, errors = pooled(replace(table, x=np.delete(table.x, 2, 1)))
    assert found[0][0]["x1"]["estimate"] == pytest.approx(estimates[2], abs=0.01 * errors[2])
    assert found[0][0]["x2"] is None and "reference" not in found[0][1]
    assert (
        set(found[2][0].values()) == {None} and 'in "x2"' in found[2][1] and "name another in reference" in found[2][1]
    )


@pytest.mark.parametrize("task", ["poisson", "gamma", "tweedie"])
def test_means_that_span_many_orders_have_the_errors_of_a_glm(task):
    assert_right(ordinary(task, rows=1500, strength=1), gap=0.01, share=0.01)


def test_one_vast_cost_counts_in_full_towards_the_dispersion():
    table = ordinary("gamma", rows=8000, strength=0.2)
    table.x[7], table.y[7, 0] = 0, 2500 * table.y[:, 0].mean()
    assert_right(table, gap=0.01, share=0.01)


def test_a_mean_far_above_every_label_keeps_its_curvature():
    table = ordinary("poisson", rows=3000, strength=0.3)
    table.x[:5, 0], table.y[:5, 0] = 50, 0
    table.x[5:, 0] *= 2
    assert_right(table, gap=0.01, share=0.01)


# NIST's Statistical Reference Datasets for linear least squares, with their certified estimates and errors.
_PONTIUS = """
    .11019 .21956 .32949 .43899 .54803 .65694 .76562 .87487 .98292 1.09146 1.20001 1.30822 1.41599 1.52399 1.63194
    1.73947 1.84646 1.95392 2.06128 2.16844 .11052 .22018 .32939 .43886 .54798 .65739 .76596 .87474 .98300 1.09150
    1.20004 1.30818 1.41613 1.52408 1.63159 1.73965 1.84696 1.95445 2.06177 2.16829"""
_WAMPLER_3 = """
    760 -2042 2111 -1684 3888 1858 11379 17560 39287 64382 113159 175108 273291 400186 581243 811568 1121004 1506550
    2002767 2611612 3369180"""
_WAMPLER_3_ERRORS = np.array(
    [2363.55173469681, 779.343524331583, 101.475507550350, 5.64566512170752, 0.112324854679312]
)


def assert_certified(table, estimates, errors):
    found = np.array([[effect["estimate"], effect["std_error"]] for effect in effects_of(table.fit())])
    assert np.abs((found[:, 0] - estimates) / errors).max() < 0.01
    assert found[:, 1] == pytest.approx(errors, rel=0.002)


def test_pontius_across_two_clients():
    load = np.tile(np.arange(1, 21) * 150_000.0, 2)
    table = Table("regression", np.c_[load, load**2], np.array(_PONTIUS.split(), float), widths=(0, 1, 1))
    assert_certified(
        table, [0.732059160401003e-6, -0.316081871345029e-14], [0.157817399981659e-9, 0.486652849992036e-16]
    )


@pytest.mark.parametrize("order", [[1, 2, 3, 4, 5], [2, 4, 1, 3, 5]])
@pytest.mark.parametrize("scale", [1, 100, 10_000], ids=["3", "4", "5"])
def test_wampler_across_two_clients(scale, order):
    """Wampler 4 and 5 have a hundred and ten thousand times the residuals of Wampler 3."""
    x = np.arange(21.0)[:, None] ** order
    y = 1 + x.sum(axis=1) + scale * (np.array(_WAMPLER_3.split(), float) - 1 - x.sum(axis=1))
    assert_certified(Table("regression", x, y, widths=(0, 2, 3)), 1, scale * _WAMPLER_3_ERRORS[np.array(order) - 1])


@pytest.mark.parametrize(
    "task", ["regression", *(pytest.param(task, marks=pytest.mark.slow) for task in ("binary", "survival"))]
)
def test_shares_give_the_plain_effects_and_notes_bit_for_bit(task):
    table = cohort(1, rows=120, task=task)
    table.x[:, 7], table.x[:, 2] = table.x[:, 0], np.arange(120) < 3
    posed = table.posed()
    results, (expected, _, _) = posed.run().results, posed.plain()
    assert len(nulls(expected)) >= 3
    for party in posed.plan.parties:
        fit = results[party][0]
        assert (fit.summaries[party], fit.notes[party]) == (expected.summaries[party], expected.notes[party])
    weights = [results[party][0].shares["weights"] for party in posed.plan.parties]
    np.testing.assert_array_equal(whole(weights), whole([expected.shares["weights"]]))


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_fit_without_a_penalty_ends_alike_from_its_last_checkpoint(task):
    posed, kept = ordinary(task, x4=level(8)).posed(), {}

    class Keeping(Progress):
        async def step_done(self, step, total, shares):
            kept.update(step=step, shares=shares())

    def fit(plan, shares, progress):
        async def program(engine):
            own = {name: replace(value, engine=engine) for name, value in shares.items()}
            return await plan.spec.load().fit(replace(posed.context(engine), plan=plan, shares=own, progress=progress))

        return plain(program, plan.parties, declared=plan.openings)

    straight = fit(posed.plan, {}, Keeping())
    plan = posed.plan.model_copy(update={"step": kept["step"], "shares": outlines(kept["shares"])})
    assert fit(plan, kept["shares"], Progress()).summaries == straight.summaries


@pytest.mark.parametrize(
    ("task", "widths", "table"),
    [("binary", (2, 8), 20_000), ("binary", (120, 10), 100_000), ("multiclass", (10, 40), 15_000)],
)
def test_a_penalised_fit_on_a_sick_cohort_is_scikit_learns(task, widths, table):
    """The penalty acts on columns that are standardised on the client's table."""
    random, (own, columns) = np.random.default_rng(0), np.cumsum(widths)
    x, others = random.normal(size=(400, columns)), random.normal(size=(table, columns))
    signal = x @ random.normal(size=(columns, 3)) * 2 / columns**0.5 + random.gumbel(size=(400, 3))
    y = signal.argmax(axis=1) if task == "multiclass" else 1 * (signal[:, 0] > 0.5)
    x[:, own:], x[:, -1] = x[:, own:] / 10 + 5, 5
    fit, _, margins = problem("linear", task, x, y, widths, train=300, others=others).plain()
    z = (x - x[:300].mean(axis=0)) / np.r_[x[:300, :own].std(axis=0), np.vstack([x, others])[:, own:].std(axis=0)]
    expected = LogisticRegression(tol=1e-10, solver="newton-cholesky").fit(z[:300], y[:300]).predict_proba(z[300:])
    assert fit.summaries["server"]["converged"]
    assert softmax(np.c_[np.zeros((100, int(task == "binary"))), margins], axis=1) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_levels_that_are_common_only_in_the_cohort_do_not_stall_a_fit(seed):
    random, others = np.random.default_rng(seed), np.zeros((60_000, 10))
    x = np.c_[random.normal(size=(300, 2)), random.random((300, 8)) < 0.3]
    y = x @ random.normal(size=10) / 2 + random.normal(size=300)
    fit, _, margins = problem("linear", "regression", x, y, (2, 8), train=250, others=others).plain()
    z = x / np.r_[x[:250, :2].std(axis=0), np.vstack([x, others])[:, 2:].std(axis=0)]
    assert fit.summaries["server"]["converged"] and fit.summaries["server"]["iterations"] <= 4
    assert margins[:, 0] == pytest.approx(Ridge().fit(z[:250], y[:250]).predict(z[250:]), abs=5e-4)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "regression", "poisson"])
def test_a_cohort_of_20000_in_a_table_of_a_million(task):
    table = cohort(1, rows=20_000, task=task)
    assert_right(table, null=np.flatnonzero(np.ptp(table.x, axis=0) == 0), gap=0.01, share=0.01)


def test_parties_of_forty_columns():
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 120))
    assert_right(Table("binary", x, labels_for("binary", x[:, :9].sum(axis=1) / 3, random), widths=(40, 40, 40)))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_randomised_labels_fit_without_a_penalty_and_say_why_they_have_no_effects(task):
    x = np.random.default_rng(0).normal(size=(300, 4))
    y = x[:, :3].argmax(axis=1) // (2 if task == "binary" else 1)
    fit, _, _ = problem("linear", task, x, y, (2, 2), train=300, settings={"l2": 0}, label_epsilon=0.01).plain()
    assert fit.summaries["c1"]["effects"] is None and "There are no effects" in fit.notes["c1"][-1]


@pytest.mark.parametrize("wholly", [True, False])
def test_several_classes_that_separate_are_reported(wholly):
    x = np.random.default_rng(0).normal(size=(300, 4))
    y = x[:, :3].argmax(axis=1) if wholly else np.where(x[:, 3] > 1, 2, np.arange(300) % 2)
    summary = (
        problem("linear", "multiclass", x, y, (2, 2), train=300, settings={"l2": 0}).plain()[0].summaries["server"]
    )
    assert summary["separated"] and summary["iterations"] < 30


@pytest.mark.parametrize("seed", range(6))
def test_a_level_that_separates_long_before_the_fit_ends_keeps_its_side(seed):
    """Outliers hold the fit up, until the level's rows have no curvature left at all."""
    table = ordinary("binary", x0=outliers(1e5), x4=level(6 + seed))
    table.y[table.x[:, 4] == 1] = side = 1 - seed % 2
    table.y[:6], table.x[0, 4] = 1, 0
    coefficient = assert_right(table, null=[4]).summaries["c1"]["coefficients"]["x2"]
    assert 0 < coefficient * (2 * side - 1) < 10


@pytest.mark.parametrize(
    ("task", "classes", "half"), [("binary", 2, 200), ("multiclass", 6, 200), ("multiclass", 4, 1500)]
)
def test_a_table_that_is_wide_at_both_parties_takes_few_inner_steps(task, classes, half):
    random = np.random.default_rng(0)
    y = np.arange(81) % classes
    x = random.normal(size=(81, 6)) @ random.normal(size=(6, 2 * half)) + random.normal(size=(81, 2 * half))
    job = problem("linear", task, x + random.normal(size=(classes, 2 * half))[y], y, (half, half), train=80)
    engine = Plain(job.plan.parties, opened := Disclosures(job.plan.openings))
    assert asyncio.run(job.program(engine))[0].summaries["server"]["converged"]
    assert opened.values(STOP) < 200  # one for each inner step, and two for each of Newton's
