import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import public_tables as tables
from colonnade import ConfigError, DataError
from colonnade_common.data.quantiles import quantile_edges
from colonnade_common.models import SPECS
from public_tables import assert_opens_only, dealt, opened

pytestmark = pytest.mark.slow

ALL_ROWS = {"job": {"test_fraction": 0}, "linear": {"l2": 0, "missing": "mean"}}


def effects_of(run):
    return {name: effect for own in run.parties.values() for name, effect in own["linear"]["effects"].items()}


def design(table):
    columns = table.drop(columns=["y", "time"], errors="ignore")
    return pd.get_dummies(columns, prefix_sep="=", drop_first=True, dtype=float).pipe(lambda x: x.fillna(x.mean()))


def reference(table):
    x = design(table)
    if "time" in table:
        fit = sm.PHReg(table["time"], x, status=table["y"], ties="efron").fit()
    else:
        model = sm.Logit if table["y"].nunique() == 2 else sm.OLS
        fit = model(table["y"], sm.add_constant(x, prepend=False)).fit()
    figures = np.column_stack([fit.params, fit.bse, fit.conf_int(), fit.pvalues])[: x.shape[1]]
    return pd.DataFrame(figures, x.columns, ["estimate", "std_error", "low", "high", "p"])


@pytest.mark.parametrize("name", ["smokers", "diabetes", "gbsg2", "lung"])
def test_effects_across_three_parties_equal_statsmodels(trial, tmp_path, name):
    table = getattr(tables, name)()
    run = trial.run(dealt(table, **ALL_ROWS), out=tmp_path)
    expected = reference(table)
    found = pd.DataFrame(effects_of(run)).T.loc[expected.index, expected.columns].astype(float)
    gaps = (found - expected).abs().div(expected["std_error"], axis=0)

    assert len(effects_of(run)) == len(expected)
    assert gaps["estimate"].max() < 0.01 and gaps["std_error"].max() < 0.01
    assert gaps[["low", "high"]].max(axis=None) < 0.03
    assert found["p"].to_numpy() == pytest.approx(expected["p"].to_numpy(), abs=0.005)
    assert_opens_only(run.summary, SPECS["linear"].opens)
    assert {what for _, what in opened(run.summary)} - {"label unit"} == {
        "decisions",
        "loss",
        "coefficients",
        "standard errors",
        "withheld figures",
        "effects",
        "term tests",
        "model fit",
    }


def test_an_owner_chooses_its_reference_level_and_ratios_follow(trial, tmp_path):
    table = tables.gbsg2()
    config = dealt(table, **ALL_ROWS)
    config["clients"]["a"]["reference"] = {"tgrade": "III"}
    run = trial.run(config, out=tmp_path / "run")
    expected = reference(table.assign(tgrade=pd.Categorical(table["tgrade"], ["III", "I", "II"])))
    for level in "I", "II":
        effect = effects_of(run)[f"tgrade={level}"]
        assert effect["reference"] == "III"
        assert effect["ratio"] == pytest.approx(np.exp(expected["estimate"][f"tgrade={level}"]), rel=1e-3)
    assert "tgrade" not in (tmp_path / "run" / "server" / "summary.json").read_text()
    assert "tgrade" not in run.report.read_text()
    assert "against III" in (tmp_path / "run" / "a" / "report.html").read_text()

    config["clients"]["a"]["reference"] = {"tgrade": "IV"}
    with pytest.raises(ConfigError, match='reference names "IV" in "tgrade"') as refusal:
        trial.run(config, out=tmp_path / "wrong")
    assert str(refusal.value).startswith("a: ")


def test_a_site_that_publishes_has_its_effects_in_the_servers_report(trial, tmp_path):
    config = dealt(tables.gbsg2(), **ALL_ROWS)
    config["clients"]["a"]["policy"] = {"publish": True}
    run = trial.run(config, out=tmp_path)
    assert list(run.summary["published"]) == ["a"]
    assert run.summary["published"]["a"]["effects"] == run.parties["a"]["linear"]["effects"]
    page = run.report.read_text()
    assert "Hazard ratio" in page and "tgrade=III" in page and "pnodes" not in page
    assert '"event": "published"' in (tmp_path / "a" / "ledger.jsonl").read_text()


def test_columns_that_copy_each_other_have_no_effect(trial, tmp_path):
    table = tables.diabetes()
    first, second = table.columns[1:3]
    table = table.assign(filler=np.random.default_rng(0).normal(size=len(table)), copy=table[first], twin=table[second])
    effects = effects_of(trial.run(dealt(table, **ALL_ROWS), out=tmp_path, report=False))
    assert {name for name, effect in effects.items() if effect is None} == {first, second, "copy", "twin"}


def concordance(times, events, risks):
    first = (events[:, None] == 1) & ((times[:, None] < times) | (times[:, None] == times) & (events == 0))
    return ((risks[:, None] > risks) + (risks[:, None] == risks) / 2)[first].mean()


def test_the_c_index_and_the_risks_are_those_of_the_pooled_cox_model(trial, tmp_path):
    table = tables.gbsg2()
    table["part"] = np.array(["train", "train", "train", "validation", "test"])[np.arange(len(table)) % 5]
    config = dealt(table, own=["part"], job={"split_column": "part", "baseline": True}, linear={"l2": 0})
    run = trial.run(config, out=tmp_path)
    parts = {part: rows.drop(columns="part") for part, rows in table.groupby("part")}
    risks = {part: (design(rows) @ reference(parts["train"])["estimate"]).to_numpy() for part, rows in parts.items()}
    for part in "validation", "test":
        expected = concordance(parts[part]["time"].to_numpy(), parts[part]["y"].to_numpy(), risks[part])
        assert run.summary[part]["c_index"] == pytest.approx(expected, abs=0.002)
    found = run.predictions.sort("id")["prediction"].to_numpy()
    assert np.ptp(found - risks["test"]) < 0.005
    assert "Kaplan-Meier" in run.report.read_text()

    for party in (config["server"], *config["clients"].values()):
        party["predict_data"] = party["data"]
    assert trial.predict(config, model=run)["prediction"][4::5].to_list() == found.tolist()


@pytest.mark.parametrize("time", [-1.0, np.inf])
def test_an_impossible_time_is_named(trial, tmp_path, time):
    table = tables.lung().astype({"time": float})
    table.loc[5, "time"] = time
    with pytest.raises(DataError, match='time column "time"'):
        trial.run(dealt(table), out=tmp_path)


def test_survival_says_which_model_it_needs(trial, tmp_path):
    with pytest.raises(ConfigError, match='survival needs model = "linear"'):
        trial.run(dealt(tables.lung(), job={"model": "trees"}), out=tmp_path)


@pytest.mark.parametrize("kind", ["strong", "long tail", "outlier"])
def test_cox_follows_hazards_that_span_many_orders(trial, tmp_path, kind):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 3)), columns=list("uvw"))
    table["v"] = {"strong": 4 * table["v"], "long tail": 0.3 * np.exp(1.5 * table["v"])}.get(kind, 0.7 * table["v"])
    table.loc[0, "v"] = 40 if kind == "outlier" else 0
    table["time"] = random.exponential(size=300) / np.exp(table["v"] + table["u"] / 2)
    table["y"] = (random.random(300) < 0.8) | (table.index == 0)
    run = trial.run(dealt(table.astype({"y": int}), **ALL_ROWS), out=tmp_path, report=False)
    fit = sm.PHReg(table["time"], table[list("uvw")], status=table["y"], ties="efron").fit(method="bfgs", gtol=1e-7)
    assert run.summary["linear"]["converged"]
    assert effects_of(run)["u"]["estimate"] == pytest.approx(fit.params[0], abs=0.01 * fit.bse[0])
    assert effects_of(run)["u"]["std_error"] == pytest.approx(fit.bse[0], rel=0.01)


def test_effects_after_bin_and_quantile_have_their_references(trial, tmp_path):
    table = tables.gbsg2().drop(columns="time")
    config = dealt(table, **ALL_ROWS)
    config["clients"]["a"] |= {"prepare": [{"step": "quantile"}], "reference": {"tgrade": "III"}}
    config["clients"]["b"] |= {"prepare": [{"step": "bin", "bins": 3}]}
    found = effects_of(trial.run(config, out=tmp_path, report=False))
    ranks = table[["age", "estrec"]].rank()
    table[["age", "estrec"]] = (ranks - ranks.mean()) / ranks.std(ddof=0)
    table["tgrade"] = pd.Categorical(table["tgrade"], ["III", "I", "II"])
    table["pnodes"] = pd.cut(
        table["pnodes"], [0, *quantile_edges(table["pnodes"].to_numpy(float), 3), 99], labels=list("123")
    )
    expected = reference(table).rename(lambda name: name.replace("pnodes=", "pnodes#"))
    assert set(found) == set(expected.index) and found["pnodes#3"]["reference"] == "1"
    for name, row in expected.iterrows():
        assert found[name]["estimate"] == pytest.approx(row["estimate"], abs=0.05 * row["std_error"]), name
