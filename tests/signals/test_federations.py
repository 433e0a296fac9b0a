"""Signals and several labels a row, through real federations."""

import runpy
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import wfdb
from sklearn.metrics import roc_auc_score

from colonnade_common.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # wfdb's use of pandas

ROWS, SAMPLES = 240, 48
LABELS = ["fast", "spike"]
ENCODER = {"kind": "ddsae", "layers": [8], "code": 2, "cut": 8, "dropout": 0, "epochs": 8, "learning_rate": 0.01}


def recordings():
    """Lead 0 shows whether a row is fast and lead 1 whether it has a spike, each at a random time."""
    random = np.random.default_rng(0)
    labels = random.random((ROWS, 2)) < 0.5
    signals = random.normal(0, 0.1, (ROWS, 2, SAMPLES))
    signals[:, 0] += np.sin(random.uniform(0, 7, (ROWS, 1)) + np.arange(SAMPLES) * (0.3 + 0.6 * labels[:, :1]))
    signals[np.arange(ROWS), 1, random.integers(SAMPLES, size=ROWS)] += 2 * labels[:, 1]
    return labels.astype(int), signals.astype(np.float32)


@pytest.fixture(scope="module")
def trained(trial, tmp_path_factory):
    folder = tmp_path_factory.mktemp("signals")
    labels, signals = recordings()
    np.save(folder / "all.npy", signals)
    ids = [f"p{row}" for row in range(ROWS)]
    server = pl.from_numpy(labels, LABELS).with_columns(
        id=pl.Series(ids), part=pl.Series(["train"] * 160 + ["validation"] * 20 + ["test"] * 60)
    )
    index = pl.DataFrame({"id": ids, "row": range(ROWS)})
    config = {
        "job": {"seed": 0, "split_column": "part"},
        "splitnn": {"epochs": 8, "batch_size": 32, "learning_rate": 0.01, "head": []},
        "server": {"data": server, "predict_data": server.select("id"), "id": "id", "label": LABELS},
        "clients": {
            name: {
                "data": index.sample(fraction=1, shuffle=True, seed=lead),
                "predict_data": index.tail(60),
                "id": "id",
                "signal": {"column": "row", "array": str(folder / "all.npy"), "leads": [lead]},
                "encoder": ENCODER | {"batch_size": 16},
            }
            for lead, name in enumerate("ab")
        },
    }
    return config, folder / "run", trial.run(config, out=folder / "run")


def test_each_label_is_learnt_from_the_client_whose_lead_shows_it(trained):
    run = trained[2]
    table = run.predictions
    truth = recordings()[0][[int(name[1:]) for name in table["id"]]]
    assert (run.summary["task"], run.summary["rows"]["test"]) == ("multilabel", 60)
    assert table.select(f"label_{name}" for name in LABELS).cast(int).to_numpy().tolist() == truth.tolist()
    expected = roc_auc_score(truth, table.select(f"score_{name}" for name in LABELS).to_numpy())
    assert run.summary["test"]["auc"] == pytest.approx(expected)
    assert expected > 0.95
    assert all(run.summary["without"][name]["auc"] < 0.9 for name in "ab")


def test_a_client_reports_its_information_loss_and_mean_activation(trained):
    summary = trained[2].parties["a"]
    assert 0 < summary["information_loss"] < 0.5
    assert summary["mean_activation"] == pytest.approx(0.05, abs=0.03)


def test_a_scoring_job_repeats_the_test_scores(trial, trained):
    config, folder, run = trained
    scored = trial.predict(config, model=folder)
    assert scored["status"].to_list() == ["unmatched"] * 180 + ["ok"] * 60
    both = run.predictions.join(scored, on="id")
    for name in LABELS:
        np.testing.assert_allclose(both[f"score_{name}"], both[f"score_{name}_right"], atol=1e-5)


def test_a_scoring_job_refuses_signals_of_another_shape(trial, trained):
    config, folder, _ = trained
    with pytest.raises(DataError, match=r"\(2, 48\).* \(1, 48\)"):
        trial.predict(config, model=folder, settings={"clients.a.signal.leads": [0, 1]})


@pytest.mark.parametrize("by_sex", [False, True])
def test_the_example_turns_a_ptbxl_folder_into_a_federation_that_runs(trial, tmp_path, by_sex):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "ptbxl.py"))
    leads = [lead for group in example["LEADS"].values() for lead in group]
    wfdb.wrsamp("ecg", 100, ["mV"] * 12, leads, recordings()[1][:12, 0].T, fmt=["16"] * 12, write_dir=str(tmp_path))
    (tmp_path / "scp_statements.csv").write_text(
        ",diagnostic_class\nNORM,NORM\nIMI,MI\nNDT,STTC\nAVB,CD\nLVH,HYP\nSR,\n"
    )
    codes = ["{'NORM': 100.0, 'SR': 0.0}", "{'IMI': 50.0, 'NDT': 100.0}", "{'AVB': 100.0, 'LVH': 15.0}"]
    records = [(row, row // 30, row % 10 + 1, codes[row % 3], "ecg") for row in range(60)]
    header = ["ecg_id", "sex", "strat_fold", "scp_codes", "filename_lr"]
    example["write_table"](tmp_path / "ptbxl_database.csv", header, records)

    path = example["write_federation"](tmp_path, tmp_path / "ecg", by_sex=by_sex)
    # The tests' usual names, whose processes are running already.
    config = tomllib.loads(path.read_text())
    names = dict(zip(config["clients"], "abcd", strict=False))
    config["clients"] = {names[name]: client for name, client in config["clients"].items()}
    for party in (config["server"], *config["clients"].values()):
        party["data"] = str(path.parent / party["data"])
    for client in config["clients"].values():
        client["encoder"]["epochs"] = 1
        others = [names[name] for name in client.get("policy", {}).get("relay_with", [])]
        client["policy"] = {"min_rows": 10, "relay_with": others}
    run = trial.run(config, out=tmp_path / "run", settings={"splitnn.epochs": 1}, report=False)
    assert set(run.summary["without"]) == ({"limb", "chest"} if by_sex else {"a", "b"})
    assert [run.summary["rows"][part] for part in ("train", "validation", "test")] == [48, 6, 6]
    labels = run.predictions.filter(ecg_id="19").select(f"label_{name}" for name in example["SUPERCLASSES"])
    assert labels.row(0) == ("0", "1", "1", "0", "0")
