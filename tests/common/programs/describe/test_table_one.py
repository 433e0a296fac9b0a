import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest

import public_tables as tables
from colonnade import PolicyError
from colonnade_common.programs.statistics import STATISTICS
from public_tables import assert_opens_only, dealt
from support import COLONNADE, federation, synthetic_tables


def publishing(config, *names, **policy):
    for name in names:
        config["clients"][name]["policy"] = {"publish": True, **policy}
    return config


QUARTILES = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}


def cells(folder):
    table = pd.read_csv(folder / "table1.csv", dtype={"level": str}).fillna({"level": ""})
    figures = table[1:].query("statistic != 'information_value'")
    return figures.set_index(["column", "level", "statistic"]).drop(columns=["party", "difference"]).sort_index()


def by_pandas(table, column, level, statistic):
    def figure(rows):
        if statistic == "count":
            return (rows[column].astype(str).str.removesuffix(".0") == level).sum()
        if statistic in QUARTILES:
            return rows[column].quantile(QUARTILES[statistic])
        return {"mean": rows[column].mean, "deviation": rows[column].std, "missing": rows[column].isna().sum}[
            statistic
        ]()

    return [figure(table), *(figure(rows) for _, rows in table.groupby("y"))]


@pytest.mark.parametrize("name", ["gbsg2", "smokers", "lung"])
def test_table_one_equals_pandas_on_the_pooled_table(trial, tmp_path, name):
    table = getattr(tables, name)()
    run = trial.describe(publishing(dealt(table), "a", "b"), out=tmp_path)
    found = cells(tmp_path / "server")
    assert set(found.index.get_level_values(0)) == set(table) - {"y", "time"}
    assert found.notna().to_numpy().mean() > 0.5
    for key, values in found.iterrows():
        shown, expected = values.notna().to_numpy(), np.array(by_pandas(table, *key))
        share = {"mean": 5e-4, "deviation": 5e-4, **dict.fromkeys(QUARTILES, 0.02)}.get(key[2])
        error = share * table[key[0]].std() if share else 0
        assert values.to_numpy()[shown] == pytest.approx(expected[shown], abs=error), key
        assert share or (expected[shown] >= 10).all()
    assert_opens_only(run.summary, STATISTICS["describe"].opens)


def wards():
    """Ward `north` has three cases. So `west` must go too, or the rest would give those three."""
    sizes = {"north": (40, 3), "west": (45, 30), "east": (60, 50), "south": (70, 60)}
    rows = [(ward, y) for ward, counts in sizes.items() for y, count in enumerate(counts) for _ in range(count)]
    table = pd.DataFrame(rows, columns=["ward", "y"])
    return table.assign(age=np.arange(len(table)) % 50, dose=np.arange(len(table)) % 13)[["age", "ward", "dose", "y"]]


def test_a_small_cell_and_one_that_would_give_it_away_are_never_opened(trial, tmp_path):
    transcripts = {"network.transcripts": tmp_path / ".transcripts"}
    run = trial.describe(dealt(wards()), out=tmp_path, settings=transcripts)
    own = cells(tmp_path / "a").loc["ward"].droplevel(1)
    assert own.loc[["east", "south"]].to_numpy().tolist() == [[110, 60, 50], [130, 70, 60]]
    assert own.loc[["north", "west"], ["class_0", "class_1"]].isna().all(axis=None)
    opened = np.concatenate([np.frombuffer(message.values) for message in run.received("a", "_engine")])
    assert {60, 50, 70} <= set(opened) and not {40, 3, 45, 30} & set(opened)


def test_a_clients_rows_stay_at_its_site_unless_it_publishes(trial, tmp_path):
    transcripts = {"network.transcripts": tmp_path / ".transcripts"}
    run = trial.describe(publishing(dealt(wards()), "b"), out=tmp_path, settings=transcripts)
    assert set(cells(tmp_path / "server").index.get_level_values(0)) == {"age", "dose"}
    assert not any(b"ward" in message.SerializeToString() for message in run.received("server", "a"))
    assert "The rows of a stay there" in (tmp_path / "server" / "table1.html").read_text()
    assert "south" in (tmp_path / "a" / "report.html").read_text()


@pytest.mark.slow
def test_the_command_writes_a_page_and_a_sheet_in_which_text_stays_text(tmp_path):
    parts = synthetic_tables()
    parts["server"] = parts["server"].rename({"x0": "=1+1", "x1": "<script>"})
    subprocess.run([*COLONNADE, "describe", federation(parts, tmp_path), "--out", tmp_path / "out"], check=True)
    assert "&lt;script&gt;" in (tmp_path / "out" / "server" / "table1.html").read_text()
    assert "'=1+1" in (tmp_path / "out" / "server" / "table1.csv").read_text()


def test_no_figure_by_class_is_about_one_person(trial, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((1000, 15)), columns=[f"x{n}" for n in range(15)])
    table["y"] = random.integers(2, size=1000)
    # Client `a` holds columns 1, 4, 7, 10 and 13.
    table["x1"] = table["x4"] = random.integers(2, size=1000)
    table.loc[0, ["x4", "x7", "x10"]] = 1 - table["x1"][0], 50_000, np.nan
    table["x13"] = ["Huntington", *["flu"] * 500, *["cold"] * 300, *["gout"] * 199]
    run = trial.describe(publishing(dealt(table), "a"), out=tmp_path)
    shown = cells(tmp_path / "a")["class_0"].notna().groupby("column").any()
    assert not (shown["x1"] and shown["x4"]) and not shown["x7"] and not shown["x10"] and shown["x13"]
    assert cells(tmp_path / "a")["overall"]["x10", "", "mean"] == pytest.approx(table["x10"].mean(), abs=1e-4)
    assert "Huntington" not in str(run.parties)
    assert "(suppressed)" in run.report.read_text()


def test_a_narrow_class_beside_a_wide_one_keeps_its_deviation(trial, tmp_path):
    table = wards().assign(
        age=lambda rows: np.where(rows["y"] & (rows.index % 5 == 0), 50_000 + rows.index, rows["age"] / 50)
    )
    trial.describe(dealt(table), out=tmp_path)
    deviations = cells(tmp_path / "server").loc["age", "", "deviation"]
    assert deviations["class_0"] == pytest.approx(table["age"][table["y"] == 0].std(), rel=1e-3)
    assert deviations["class_1"] == pytest.approx(table["age"][table["y"] == 1].std(), rel=1e-3)


def test_a_site_that_requires_noise_refuses(trial, tmp_path):
    with pytest.raises(PolicyError, match="without their noise"):
        trial.describe(publishing(dealt(wards()), "a", max_bin_epsilon=1), out=tmp_path)


def test_neither_missing_cells_nor_a_rare_grade_follow_from_the_moments(trial, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((600, 9)), columns=[f"x{n}" for n in range(9)]).assign(y=np.arange(600) % 2)
    table.loc[:99, "x1"] = table.loc[:100, "x4"] = np.nan
    table["x7"] = [3.5] * 3 + [1.5] * 300 + [2.5] * 297
    table["x8"] = ["long " * 300] * 300 + ["short"] * 300
    trial.describe(dealt(table), out=tmp_path)
    found = cells(tmp_path / "a").droplevel("level")
    assert np.isnan([found["class_0"][name, "mean"] for name in ("x1", "x4")]).any()
    assert found.loc["x7", "deviation"].isna().all() and found.loc["x7", "mean"].notna().all()


def test_figures_that_four_incomes_dominate_are_suppressed(trial, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 6)), columns=[f"x{n}" for n in range(6)]).assign(y=np.arange(400) % 2)
    table.loc[:3, "x1"] = 1000, 1100, 1200, 1300
    trial.describe(dealt(table), out=tmp_path)
    found = cells(tmp_path / "a")
    assert found.loc["x1", "", ["mean", "deviation"]].isna().all(axis=None)
    assert found.loc["x1", "", "median"].notna().all() and found.loc["x4"].notna().all(axis=None)


@pytest.mark.parametrize("absent", ["missing", "zero"])
def test_a_sick_cohort_is_described_whole_though_an_optional_client_lacks_some(trial, tmp_path, absent):
    random = np.random.default_rng(0)
    lab = pd.DataFrame(
        {"id": range(9000), "crp": random.normal(size=9000), "ward": random.choice(["none", "day"], 9000)}
    )
    lab.loc[:179, "crp"], lab.loc[:179, "ward"] = random.normal(5, 0.1, 180), random.choice(["icu", "day"], 180)
    server = pd.DataFrame({"id": [*range(180), *range(20_000, 20_120)], "y": np.arange(300) % 2})
    client = {"data": lab, "id": "id", "optional": True, "absent": absent, "policy": {"publish": True}}
    run = trial.describe(
        {"server": {"data": server, "id": "id", "label": "y"}, "clients": {"lab": client}}, out=tmp_path
    )
    found, pooled = cells(tmp_path / "server"), server.merge(lab, how="left")
    pooled["crp"] = pooled["crp"].fillna(0 if absent == "zero" else np.nan)
    assert run.summary["rows"]["aligned"] == 300
    for key in ("crp", "", "mean"), ("crp", "", "deviation"), ("ward", "icu", "count"), ("ward", "day", "count"):
        assert found.loc[key].tolist() == pytest.approx(by_pandas(pooled, *key), rel=3e-4), key
    lacking = ("ward", "", "missing") if absent == "zero" else ("(absent)", "no record at this party", "count")
    assert found.loc[lacking].tolist() == [120, 60, 60]


@pytest.mark.slow
def test_no_information_value_gives_a_suppressed_cell_back(trial, tmp_path):
    """Client `a` holds `ward`, and `b` holds `dose`, whose upper bin is the ward with three cases."""
    table = wards().assign(dose=lambda rows: rows["dose"] + 100 * (rows["ward"] == "north"))
    settings = {"clients.b.edges": {"dose": [50]}}
    run = trial.describe(publishing(dealt(table), "a", "b"), out=tmp_path, settings=settings)
    found = run.summary["information_value"]
    shares = pd.crosstab(table["ward"].replace("north", "west"), table["y"], normalize="columns")
    expected = ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum()
    assert found["a"]["ward"]["value"] == pytest.approx(expected, abs=1e-6)
    assert found["b"]["dose"]["value"] is None and found["server"]["age"]["value"] > 0


@pytest.mark.slow
def test_an_information_value_counts_people_and_not_their_rows(trial, tmp_path):
    """The three cases in the upper bin of `dose` have four rows each."""
    table = wards().assign(dose=lambda rows: rows["dose"] + 100 * (rows["ward"] == "north"))
    config = publishing(dealt(table), "b")
    config["server"] |= {"data": pl.concat([config["server"]["data"]] * 4), "duplicates": "keep"}
    found = trial.describe(config, out=tmp_path, settings={"clients.b.edges": {"dose": [50]}}).summary
    assert found["information_value"]["b"]["dose"]["value"] is None
    assert found["information_value"]["server"]["age"]["value"] > 0
