"""Terms, conditions, robust errors and long Cox models in process, and what they suppress."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from colonnade_common.models.legend import Legend
from colonnade_common.models.linear.model import legend
from colonnade_common.models.owners import key_of
from common.models.linear.analyses import analysis, fitted
from pooled_analysis import Cox, assert_equals, assert_statistic, design

DEALT = {"lab": ["u", "flag"], "ward": ["v"]}


def people(rows=300, *, survival=False, days=30):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["s", "u", "v"])
    table = table.assign(flag=1.0 * (random.random(rows) < 0.4), arm=1.0 * (random.random(rows) < 0.5))
    margins = table["s"] / 2 + table["u"] * (table["arm"] - 0.3)
    if survival:
        times = np.ceil(days * random.exponential(size=rows) / np.exp(margins))
        return table.assign(y=1 * (random.random(rows) < 0.7), time=times)
    return table.assign(y=1 * (margins + random.logistic(size=rows) > 0))


def withheld(linear):
    return {name for name, effect in linear["effects"].items() if effect is None}


@pytest.mark.parametrize("grouped", [False, True])
def test_weights_and_groups_give_the_sandwich(grouped):
    table, terms = (
        people().assign(w=np.linspace(0.2, 4, 300), centre=np.arange(300) % 25),
        ["bs(s, df=3)", "arm * lab.u"],
    )
    linear = fitted(table, terms, task="binary", weight="w", group="centre" * grouped, **DEALT)
    x, spans = design(table, terms, intercept=True)
    groups = table["centre"] if grouped else table.index
    fit = sm.GLM(table["y"], x, sm.families.Binomial(), var_weights=table["w"]).fit(
        cov_type="cluster", cov_kwds={"groups": np.asarray(groups), "use_correction": False}
    )
    assert_equals(linear, spans, fit.params, fit.cov_params() / (1 - 1 / len(set(groups))))


def test_a_weighted_cox_model_with_ties_and_a_condition_is_its_definition():
    table, terms = people(survival=True, days=5).assign(w=np.linspace(0.2, 4, 300)), ["s", "arm * lab.u"]
    linear = fitted(table, terms, weight="w", where="ward.v > -1", **DEALT)
    x, spans = design(table[table["v"] > -1], terms)
    cox = Cox(table, x, weight="w")
    assert_equals(linear, spans, cox.params, cox.robust(x.index))


def test_errors_are_not_clustered_by_a_few_groups():
    table = people().assign(centre=np.arange(300).clip(max=12))
    linear = fitted(table, ["s", "lab.u"], task="binary", group="centre", **DEALT)
    assert linear["effects"] is None and "cannot be clustered by so few" in linear["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [6000, 70_000])
def test_a_long_table_has_efrons_effects_though_it_is_fitted_by_blocks(rows):
    table, terms = people(rows, survival=True, days=rows / 60), ["s", "arm * lab.u", "ward.v"]
    x, spans = design(table, terms)
    cox = Cox(table, x)
    for term, span in assert_equals(fitted(table, terms, **DEALT), spans, cox.params, cox.covariance):
        assert_statistic(term["proportional_hazards"]["statistic"], cox.drift(span), errors=0.01)


@pytest.mark.parametrize(("count", "hidden"), [(9, {"arm", "lab.flag", "arm:lab.flag"}), (10, set())])
def test_a_small_cell_of_an_interaction_hides_the_terms_within_it(count, hidden):
    table = people()
    neither = table.index[(table["arm"] + table["flag"]) == 0]
    table.loc[neither[count:], "arm"] = 1
    assert withheld(fitted(table, ["s", "arm * lab.flag"], task="binary", **DEALT)) == hidden


@pytest.mark.parametrize(("count", "hidden"), [(9, {"lab.flag"}), (10, set())])
def test_a_column_is_rare_by_the_chosen_rows_however_common_in_the_cohort(count, hidden):
    table = people()
    chosen = table.index[table["v"] > 0]
    table.loc[chosen, "flag"] = 1.0 * (np.arange(len(chosen)) < count)
    assert withheld(fitted(table, ["s", "lab.flag"], task="binary", where="ward.v > 0", **DEALT)) == hidden


def test_a_condition_counts_people_and_not_rows():
    table = people().assign(person=np.arange(300) // 4)
    options = {"task": "binary", "person": "person", **DEALT}
    assert "chooses too few" in fitted(table, ["s"], where="person < 49", **options)
    assert fitted(table, ["s"], where="person < 50", **options)["rows"]["fitted"] == 200
    assert "leaves out too few" in fitted(table, ["s"], where="person < 66", **options)


def test_a_label_that_one_chosen_row_dominates_is_refused():
    table = people()
    table.loc[table["v"] <= 0, "y"] = 1000
    options = {"task": "regression", "where": "ward.v > 0", **DEALT}
    assert fitted(table, ["lab.u"], **options)["effects"]["lab.u"]
    table.loc[table["v"].idxmax(), "y"] = 1000
    assert "too few people remain" in fitted(table, ["lab.u"], **options)


def test_strata_cannot_make_a_column_about_a_few_people():
    table = people(survival=True).assign(stratum=np.arange(300) // 30)
    table["s"] = table["stratum"] % 2 + 1.0 * (table.index % 100 == 5)
    assert withheld(fitted(table, ["s", "lab.u"], **DEALT)) == {"s"}


def test_a_spline_beside_its_line_is_the_same_model_with_no_copy():
    table = people()
    linear = fitted(table, ["s", "bs(s, df=4)"], task="binary", **DEALT)
    curved = sm.Logit(table["y"], design(table, ["bs(s, df=4)"], intercept=True)[0]).fit(disp=0)
    assert linear["terms"]["bs(s, df=4)"]["df"] == 3 and linear["aic"] == pytest.approx(curved.aic, abs=0.01)
    assert not withheld(linear)


@pytest.mark.slow
def test_shares_give_what_the_plain_program_does():
    table = people(120, survival=True).assign(stratum=0, entry=0.5)
    table.loc[:14, "u"] = np.nan
    terms = ["bs(s, df=3)", "arm:lab.u:ward.v"]
    problem = analysis(table, terms, where="ward.v > -1 or s > 1", missing="complete", times=[10], **DEALT)
    expected = problem.plain()[0].summaries["server"]
    assert problem.run().results["server"][0].summaries["server"] == expected and all(expected["effects"].values())


@pytest.mark.parametrize(("present", "missing"), [(9, None), (10, 290)])
def test_a_count_of_missing_cells_does_not_give_a_few_that_are_present(present, missing):
    table = people()
    table.loc[present:, "u"] = np.nan
    assert fitted(table, ["s", "lab.u"], task="binary", missing="mean", **DEALT)["terms"]["lab.u"]["missing"] == missing


def test_the_key_to_a_term_about_one_person_does_not_follow_their_cell():
    def key(cell):
        table = people()
        table.loc[7, "u"] = cell
        own = analysis(table, ["s", "I(lab.u * (lab.u > 50))"], task="binary", **DEALT).own["lab"]
        return Legend.model_validate_json(key_of(legend(own), own.inputs.train))

    assert key(60) == key(90)
