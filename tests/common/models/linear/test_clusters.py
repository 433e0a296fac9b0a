"""Several rows of one ID: the errors are statsmodels' clustered ones."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from common.models.linear.awkward import _FAMILIES, Table, labels_for


def loans(task, people=150, seed=0):
    """An ID's rows share a hidden risk and the clients' columns, so that plain errors would be far too small."""
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), np.r_[13, random.integers(1, 7, people - 1)])
    x = np.c_[random.normal(size=(len(person), 2)), random.normal(size=(people, 6))[person]]
    x[:, 4] += 3 * x[:, 7]
    return Table(task, x, labels_for(task, x.sum(axis=1) / 8 + random.normal(size=people)[person], random)), person


def posed(table, person):
    problem = table.posed()
    problem.plan = problem.plan.model_copy(update={"repeats": int(np.bincount(person).max())})
    problem.labels = replace(problem.labels, people=person)
    return problem


def clustered(table, person):
    x, y, person = table.x[table.counted], table.y[table.counted], person[table.counted]
    if table.task == "survival":
        model = sm.PHReg(y[:, 1], x, status=y[:, 0], ties="efron")
        weights = model.fit().params
        hazards, at_risk = np.exp(x @ weights), y[:, 1] >= y[:, 1, None]
        shares = y[:, :1] * at_risk * hazards / (at_risk @ hazards)[:, None]
        means = shares @ x
        terms, hessian = (y[:, 0] - shares.sum(0))[:, None] * x - means + shares.T @ means, model.hessian(weights)
        assert np.abs(terms.sum(axis=0)).max() < 1e-6
    else:
        family = {"binary": sm.families.Binomial(), "regression": sm.families.Gaussian(), **_FAMILIES}[table.task]
        model = sm.GLM(y.reshape(len(y), -1)[:, 0], sm.add_constant(x, prepend=False), family)
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": person, "use_correction": False}, tol=1e-12)
        return fit.params[:-1], fit.bse[:-1] * (1 - 1 / len(set(person))) ** -0.5
    sums = (np.unique(person)[:, None] == person) @ terms @ np.linalg.inv(hessian)
    return weights, np.sqrt(np.square(sums).sum(axis=0) / (1 - 1 / len(sums)))


def effects_of(fit):
    return [effect for own in fit.summaries.values() for effect in own["effects"].values()]


def assert_clustered(table, person):
    effects, (estimates, errors) = effects_of(posed(table, person).plain()[0]), clustered(table, person)
    assert [effect["std_error"] for effect in effects] == pytest.approx(errors, rel=0.005)
    assert np.abs([effect["estimate"] for effect in effects] - estimates).max() < 0.01 * errors.max()


@pytest.mark.parametrize("task", ["binary", "regression", "poisson", "gamma", "tweedie", "survival"])
def test_errors_are_clustered_by_id(task):
    assert_clustered(*loans(task))


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_rows_without_weight_do_not_count(task):
    table, person = loans(task, seed=1)
    assert_clustered(replace(table, weights=1.0 * (np.arange(len(person)) % 5 > 1)), person)


def test_a_tight_fit_and_a_near_copy_keep_their_errors():
    table, person = loans("regression")
    table.x[:, 5] = table.x[:, 2] + 1e-3 * table.x[:, 5]
    assert_clustered(replace(table, y=table.x.sum(axis=1) + 1e-3 * table.y), person)


def test_a_column_that_marks_one_id_is_withheld_however_many_rows_that_has():
    table, person = loans("regression")
    table.x[:, 3] = person == 0
    fit = posed(table, person).plain()[0]
    assert [effect is None for effect in effects_of(fit)] == [column == 3 for column in range(8)]
    assert any("an ID's rows count as one" in note for note in list(fit.notes.values())[1])


@pytest.mark.parametrize("task", ["binary", "survival"])
def test_shares_give_what_the_plain_program_does(task):
    problem = posed(*loans(task, people=40))
    plain, shared = problem.plain()[0], problem.run()
    for party, own in plain.summaries.items():
        assert shared.results[party][0].summaries[party] == own
