"""Chosen terms, conditions and missing cells across three parties, against the pooled table."""

import base64
import re
import xml.etree.ElementTree as ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

from colonnade import ConfigError
from colonnade_common.errors import PolicyError
from pooled_analysis import Cox, assert_equals, assert_statistic, design, federation, survival_table

pytestmark = pytest.mark.slow

DEALT = {
    "veteran": (["karno", "celltype"], ["diagtime", "prior"]),
    "pbc": (["bili", "albumin", "chol", "copper", "protime"], ["edema", "stage", "hepato"]),
    "flchain": (["kappa", "lambda", "creatinine"], ["mgus", "flc.grp"]),
    "nafld1": (["weight", "bmi"], ["male", "height"]),
}


def job(name, terms, *, table=None, linear=(), **tables):
    table = survival_table(name) if table is None else table
    return table, federation(table, *DEALT[name], linear={"terms": terms, **dict(linear)}, **tables)


def assert_cox(linear, cox, spans):
    for term, span in assert_equals(linear, spans, cox.params, cox.covariance):
        assert_statistic(term["proportional_hazards"]["statistic"], cox.drift(span))
    assert linear["log_likelihood"] == pytest.approx(cox.model.loglike(cox.params), abs=0.05)
    assert linear["aic"] == pytest.approx(2 * len(cox.params) - 2 * linear["log_likelihood"])


def test_veteran_has_rs_published_effects_under_default_limits(trial, tmp_path):
    terms = ["trt", "C(lab.celltype, reference='squamous')", "lab.karno", "ward.diagtime", "age", "ward.prior"]
    table, config = job("veteran", terms, server={"times": [30, 90, 900]})
    config["study"], config["server"]["policy"] = {"show_owners": False}, {"max_bits_per_row": 0.5}
    for client in config["clients"].values():
        client["policy"]["approve"] = "ask"
    run = trial.run(config, out=tmp_path)
    linear = run.summary["linear"]
    # coxph(Surv(time, status) ~ trt + celltype + karno + diagtime + age + prior, veteran), with its levels sorted
    published = [0.2946, 1.1961, 0.4013, 0.8616, -0.0328, 0.0001, -0.0087, 0.0072]
    assert [effect["estimate"] for effect in linear["effects"].values()] == pytest.approx(published, abs=1e-3)
    assert run.summary["study"]["approved_by"] == ["lab", "ward"]
    assert run.summary["published_columns"]["lab.celltype"] == "category"

    x, spans = design(table, [term.replace("reference='squamous'", "Treatment('squamous')") for term in terms])
    spans = {name.replace("Treatment('squamous')", "reference='squamous'"): span for name, span in spans.items()}
    assert_cox(linear, cox := Cox(table, x), spans)
    found = [point["survival"] for point in linear["baseline_survival"]]
    assert found[:2] == pytest.approx([cox.survival(30), cox.survival(90)], abs=0.002) and found[2] is None

    page, effects = run.report.read_text(), pl.read_csv(tmp_path / "server" / "effects.csv")
    assert effects["effect"].to_list() == list(linear["effects"]) and effects["term_df"].to_list()[1] == 3
    assert page.index("What are the effects?") < page.index("Who is in the cohort?")
    assert all(words in page for words in (run.summary["date"], "study y", "y = 1", "Efron", "0.89 to 2.02"))
    drawings = [base64.b64decode(data) for data in re.findall(r'href="data:image/svg\+xml;base64,([^"]+)"', page)]
    assert "lab.karno" in ElementTree.fromstring(drawings[0]).itertext()


def test_pbc_with_a_condition_complete_cases_a_spline_and_an_interaction_across_parties(trial, tmp_path):
    terms = ["bs(age, df=4)", "log(lab.bili) * ward.hepato", "sex", "lab.chol", "lab.albumin:sex", "lab.albumin"]
    where = "not (ward.stage < 2 and age > 30) or lab.albumin < 3"
    table, config = job("pbc", terms, linear={"missing": "complete"}, job={"where": where})
    linear = trial.run(config, out=tmp_path).summary["linear"]
    chosen = (table["stage"] >= 2) | (table["age"] <= 30) | (table["albumin"] < 3)
    x, spans = design(table, terms)
    assert_cox(linear, Cox(table, x := x[chosen[x.index]]), spans)
    assert (linear["rows"]["eligible"], linear["rows"]["fitted"]) == (chosen.sum(), len(x))
    assert linear["effects"]["lab.chol"]["missing"] == table["chol"][chosen].isna().sum()
    assert linear["terms"]["log(lab.bili):ward.hepato"]["missing"] == table["hepato"][chosen].isna().sum()


def test_flchain_with_strata_delayed_entry_and_marked_missing_cells(trial, tmp_path):
    table = survival_table("flchain").query("time > 0").reset_index(drop=True)
    table = table.assign(entered=table["age"] * 365, time=table["age"] * 365 + table["time"])
    terms = ["I(lab.kappa / 2)", "lab.creatinine", "ward.mgus", "I(`sample.yr` > 1997)"]
    server = {"strata": "sex", "entry": "entered", "times": [80 * 365, 90 * 365]}
    _, config = job("flchain", terms, table=table, linear={"missing": "indicator"}, server=server)
    linear = trial.run(config, out=tmp_path).summary["linear"]
    columns = [table["kappa"] / 2, table["creatinine"].fillna(table["creatinine"].mean()), table["mgus"]]
    x = pd.concat([*columns, table["sample.yr"] > 1997, table["creatinine"].isna()], axis=1).astype(float)
    names = ["I(kappa / 2)", "creatinine", "mgus", terms[3], "creatinine (missing)"]
    cox = Cox(table, x, strata="sex", entry="entered")
    assert_cox(linear, cox, {name: slice(at, at + 1) for at, name in enumerate(names)})
    for point in linear["baseline_survival"]:
        assert point["survival"] == pytest.approx(cox.survival(point["time"], point["stratum"]), abs=0.002)


def test_nafld1_has_weighted_effects_with_errors_clustered_by_matched_set(trial, tmp_path):
    table = survival_table("nafld1").dropna(subset="case.id", ignore_index=True)
    table["w"] = np.random.default_rng(0).uniform(0.3, 3, len(table))
    terms, settings = ["age", "lab.bmi", "ward.male"], {"weight": "w", "group": "case.id"}
    _, config = job("nafld1", terms, table=table, linear={"missing": "complete"}, job=settings)
    linear = trial.run(config, out=tmp_path).summary["linear"]
    x, spans = design(table, terms)
    cox = Cox(table, x, weight="w")
    assert_equals(linear, spans, cox.params, cox.robust(table["case.id"][x.index]))
    assert linear["errors"] == "robust" and "log_likelihood" not in linear


def test_nafld1_needs_a_choice_about_its_missing_cells(trial, tmp_path):
    terms = ["age", "lab.bmi * ward.male"]
    table, config = job("nafld1", terms)
    with pytest.raises(ConfigError, match=r'over 5% of its cells.*"lab.bmi" lacks 4,961'):
        trial.run(config, out=tmp_path / "refused")
    linear = trial.run(config, out=tmp_path / "run", settings={"linear.missing": "mean"}).summary["linear"]
    x, spans = design(table := table.fillna({"bmi": table["bmi"].mean()}), terms)
    assert_cox(linear, Cox(table, x), spans)
    assert linear["effects"]["lab.bmi"]["missing"] == 4961 and linear["effects"]["age"]["missing"] == 0


@pytest.mark.parametrize("task", ["binary", "regression", "poisson"])
def test_other_tasks_have_statsmodels_tests_and_likelihood(trial, tmp_path, task):
    table = survival_table("pbc")
    table["y"] = {"binary": table["y"], "regression": table["platelet"].fillna(250), "poisson": table["time"] // 500}[
        task
    ]
    terms = ["age", "lab.protime", "C(ward.edema)", "age:lab.protime"]
    settings = {"task": task, "where": "sex == 'f'"}
    table, config = job("pbc", terms, table=table.drop(columns="time"), linear={"missing": "complete"}, job=settings)
    linear = trial.run(config, out=tmp_path, report=False).summary["linear"]
    x, spans = design(table[table["sex"] == "f"], terms, intercept=True)
    fit = {"binary": sm.Logit, "regression": sm.OLS, "poisson": sm.Poisson}[task](table["y"][x.index], x).fit(disp=0)
    dispersion = np.square(fit.resid_pearson).sum() / fit.df_resid if task == "poisson" else 1
    assert_equals(linear, spans, fit.params, fit.cov_params() * dispersion)
    assert (linear["log_likelihood"], linear["aic"]) == pytest.approx((fit.llf, fit.aic), abs=0.05)
    # Two women lack a cell.
    assert linear["rows"]["fitted"] is None and linear["effects"]["lab.protime"]["missing"] is None


def test_a_model_with_terms_is_judged_and_scores_with_survival_probabilities(trial, tmp_path):
    terms = ["lab.celltype", "lab.karno * age", "I(lab.karno ** 2)"]
    table, config = job("veteran", terms, job={"folds": 2}, server={"times": [90]})
    run = trial.run(config, out=tmp_path)
    assert run.summary["columns"]["ward"]["used"] == 0 and run.summary["cross_validation"]["mean"]["c_index"] > 0.65
    for party in (config["server"], *config["clients"].values()):
        party["predict_data"] = party["data"]
    scored, cox = trial.predict(config, model=run, reasons=1), Cox(table, design(table, terms)[0])
    assert scored["prediction"].to_numpy() == pytest.approx(cox.x @ cox.params, abs=0.002)
    assert scored["survival_90"].to_numpy() == pytest.approx(cox.survival(90) ** np.exp(cox.x @ cox.params), abs=0.002)


def test_a_crude_model_needs_no_other_site_to_change_anything(trial, tmp_path):
    table, config = job("veteran", ["trt"])
    for client in config["clients"].values():
        client["policy"] = {}
    x, spans = design(table, ["trt"])
    assert_cox(trial.run(config, out=tmp_path / "crude").summary["linear"], Cox(table, x), spans)
    with pytest.raises(PolicyError, match="needs publish = true"):
        trial.run(config, out=tmp_path / "named", settings={"linear.terms": ["lab.karno"]})


def test_an_unknown_column_or_level_is_named_with_those_that_there_are(trial, tmp_path):
    _, config = job("veteran", ["lab.karnofsky"])
    with pytest.raises(
        ConfigError, match=r'"lab.karnofsky" is not among the columns that lab brings, which are .*"karno"'
    ):
        trial.run(config, out=tmp_path / "column")
    with pytest.raises(ConfigError, match=r'no common level "tiny". It has "adeno"'):
        trial.run(
            config, out=tmp_path / "level", settings={"linear.terms": ["age"], "job.where": "lab.celltype == 'tiny'"}
        )
