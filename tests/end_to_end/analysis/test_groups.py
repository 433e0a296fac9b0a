"""Table 1 by any party's column, with quartiles and survival curves, against pandas and statsmodels."""

import numpy as np
import polars as pl
import pytest
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from colonnade import ConfigError
from pooled_analysis import assert_statistic, federation, survival_table

pytestmark = pytest.mark.slow

QUARTILES = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}


def lines_of(summary):
    return {
        (own["column"], own["level"], own["statistic"]): own for table in summary["table_one"].values() for own in table
    }


@pytest.mark.parametrize(
    ("name", "lab", "ward", "by", "where"),
    [
        ("veteran", ["karno", "trt"], ["diagtime"], "lab.trt", None),
        ("pbc", ["bili", "albumin"], ["hepato"], "ward.hepato", "lab.albumin > 2.8"),
        ("flchain", ["kappa"], ["lambda"], "sex", "age < 80"),
        ("nafld1", ["bmi"], ["male"], "ward.male", None),
    ],
)
def test_groups_have_the_pooled_quartiles_differences_and_curves(trial, tmp_path, name, lab, ward, by, where):
    table = survival_table(name)
    table = table[list(dict.fromkeys(["time", "y", "age", *lab, *ward, column := by.split(".")[-1]]))]
    run = trial.describe(federation(table, lab, ward, job={"by": by, "where": where}), out=tmp_path)
    summary, table = run.summary, table.query(where.replace("lab.", "")) if where else table
    groups = [table, *(rows for _, rows in table.groupby(column, dropna=False))]
    assert [summary["described"], *summary["class_sizes"]] == list(map(len, groups))
    lines = lines_of(summary)
    for number in "age", lab[0]:
        for statistic, share in QUARTILES.items():
            expected = [rows[number].quantile(share) for rows in groups]
            assert lines[number, "", statistic]["values"] == pytest.approx(expected, abs=0.01 * table[number].std())
    means, variances = np.array([[rows["age"].mean(), rows["age"].var()] for rows in groups[1:]]).T
    largest = (np.abs(means[:, None] - means) / np.sqrt((variances[:, None] + variances) / 2)).max()
    assert lines["age", "", "mean"]["difference"] == pytest.approx(largest, abs=0.002)

    for curve, rows in zip(summary["kaplan_meier"]["curves"], groups, strict=True):
        fit = SurvfuncRight(rows["time"], rows["y"])
        assert curve["points"]
        for point in curve["points"]:
            at = np.searchsorted(fit.surv_times, point["time"], "right") - 1
            survival, error = fit.surv_prob[at], fit.surv_prob_se[at]
            band = survival ** np.exp(1.96 * error / survival / np.log(survival) * np.array([0, -1, 1]))
            assert [point[key] for key in ("survival", "low", "high")] == pytest.approx(band, abs=0.002)
            assert point["at_risk"] == (rows["time"] >= point["time"]).sum() >= 10
    test = summary["kaplan_meier"]["log_rank"]
    assert_statistic(test["statistic"], survdiff(table["time"], table["y"], table[column].fillna(-1))[0])
    assert test["df"] == len(groups) - 2 and "log-rank test gives" in run.report.read_text()
    assert len(pl.read_csv(tmp_path / "server" / "curves.csv")) >= len(groups)


def test_small_groups_and_conditions_give_no_figure(trial, tmp_path):
    table = survival_table("veteran")[["time", "y", "age", "karno", "trt", "celltype"]].astype({"trt": float})
    table.loc[:2, "trt"] = np.nan
    config = federation(table, ["karno", "trt"], ["celltype"], job={"by": "lab.trt"})
    # Three people without a value count with the commonest, so that they do not follow by subtraction.
    assert trial.describe(config, out=tmp_path / "blank").summary["class_sizes"] == [66, 71]
    test = trial.describe(config, out=tmp_path / "four", settings={"job.by": "ward.celltype"}).summary["kaplan_meier"][
        "log_rank"
    ]
    assert (round(test["statistic"], 1), test["df"]) == (25.4, 3)  # as R's survdiff prints it

    settings = {"job.by": "ward.celltype", "job.where": "age >= 62"}
    assert (sizes := table.query("age >= 62")["celltype"].value_counts()).min() < 15 and sizes.sum() > 50
    config["clients"]["lab"]["policy"]["rare_rows"] = 15
    summary = trial.describe(config, out=tmp_path / "small", settings=settings).summary
    assert summary["class_sizes"] == [None] * 4 and summary["kaplan_meier"]["log_rank"] is None
    assert {value for line in lines_of(summary).values() for value in line["values"][1:]} == {None}
    assert [curve["group"] for curve in summary["kaplan_meier"]["curves"]] == ["Overall"]
    for number, where in enumerate(["lab.karno > 85", "lab.karno > 10"]):
        with pytest.raises(ConfigError, match="chooses too few people, or leaves out too few"):
            trial.describe(config, out=tmp_path / str(number), settings={"job.where": where})
