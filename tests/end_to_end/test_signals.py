"""Signals and several labels a row, through real federations."""

import functools
import runpy
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import wfdb
from sklearn.metrics import roc_auc_score

from colonnade_common.errors import DataError
from colonnade_common.federation.loading import override
from support import QUICK, open_job

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # wfdb's use of pandas

ROWS, SAMPLES = 240, 48
LABELS = ["fast", "spike"]
ENCODER = {"kind": "ddsae", "layers": [8], "code": 2, "cut": 8, "dropout": 0, "epochs": 8, "learning_rate": 0.01}
ENCODER |= {"batch_size": 16}


def recordings():
    """Lead 0 shows whether a row is fast and lead 1 whether it has a spike, each at a random time."""
    random = np.random.default_rng(0)
    labels = random.random((ROWS, 2)) < 0.5
    signals = random.normal(0, 0.1, (ROWS, 2, SAMPLES))
    signals[:, 0] += np.sin(random.uniform(0, 7, (ROWS, 1)) + np.arange(SAMPLES) * (0.3 + 0.6 * labels[:, :1]))
    signals[np.arange(ROWS), 1, random.integers(SAMPLES, size=ROWS)] += 2 * labels[:, 1]
    return labels.astype(int), signals.astype(np.float32)


KERNELS = {"kind": "kernels", "kernels": 16, "dilations": [1, 2], "components": 8}
NETWORK = {"epochs": 20, "batch_size": 160, "learning_rate": 0.1, "weight_decay": 0, "head": []}
OPEN = {**open_job("a", "b"), "splitnn": {"epochs": 8, "batch_size": 32, "learning_rate": 0.01, "head": []}}
TREES = {"job.model": "trees", "trees": {"rounds": 3, "depth": 2, "bins": 8, "learning_rate": 0.5}}
BINS = {f"clients.{name}.privacy.bin_epsilon": 20 for name in "ab"}
# The encoder of both clients, and the job.
JOBS = {
    "open": (ENCODER, OPEN),
    "open and frozen": (ENCODER, {**OPEN, "splitnn.frozen": True, "splitnn.learning_rate": 0.05}),
    "sealed": (ENCODER, {}),
    "kernels": (KERNELS, {}),
    "linear": (ENCODER, QUICK["linear"]),
    "trees": (KERNELS, TREES),
    # The default encoder makes more codes than these signals have samples.
    "open trees": ({}, {**TREES, **open_job("a", "b"), **BINS, "helper.enabled": False}),
}


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    array = tmp_path_factory.mktemp("signals") / "all.npy"
    labels, signals = recordings()
    np.save(array, signals)
    ids = [f"p{row}" for row in range(ROWS)]
    server = pl.from_numpy(labels, LABELS).with_columns(
        id=pl.Series(ids), part=pl.Series(["train"] * 160 + ["validation"] * 20 + ["test"] * 60)
    )
    index = pl.DataFrame({"id": ids, "row": range(ROWS)})

    def build(encoder):
        return {
            "job": {"seed": 0, "split_column": "part"},
            "splitnn": NETWORK,
            "server": {"data": server, "predict_data": server.select("id"), "id": "id", "label": LABELS},
            "clients": {
                name: {
                    "data": index.sample(fraction=1, shuffle=True, seed=lead),
                    "predict_data": index.tail(60),
                    "id": "id",
                    "signal": {"column": "row", "array": str(array), "leads": [lead]},
                    "encoder": encoder,
                }
                for lead, name in enumerate("ab")
            },
        }

    return build


@pytest.fixture(scope="module")
def train(trial, federation, tmp_path_factory):
    @functools.cache
    def train(job):
        config = override(federation(JOBS[job][0]), JOBS[job][1])
        return config, trial.run(config, out=tmp_path_factory.mktemp("run"))

    return train


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_each_label_is_learnt_from_the_client_whose_lead_shows_it(train, job):
    run = train(job)[1]
    assert run.summary["protection"] == ("open" if job.startswith("open") else "sealed")
    table = run.predictions
    truth = recordings()[0][[int(name[1:]) for name in table["id"]]]
    assert (run.summary["task"], run.summary["rows"]["test"]) == ("multilabel", 60)
    assert table.select(f"label_{name}" for name in LABELS).cast(int).to_numpy().tolist() == truth.tolist()
    expected = roc_auc_score(truth, table.select(f"score_{name}" for name in LABELS).to_numpy())
    assert run.summary["test"]["auc"] == pytest.approx(expected, abs=1e-3)
    assert expected > 0.95
    assert all(run.summary["without"][name]["auc"] < 0.9 for name in "ab")


@pytest.mark.parametrize("job", ["open", "sealed"])
def test_a_client_reports_its_information_loss_and_mean_activation(train, job):
    summary = train(job)[1].parties["a"]
    assert 0 < summary["information_loss"] < 0.5
    assert summary["mean_activation"] == pytest.approx(0.05, abs=0.03)


@pytest.mark.parametrize("job", JOBS)
def test_a_scoring_job_repeats_the_test_scores(trial, train, job):
    config, run = train(job)
    scored = trial.predict(config, model=run)
    assert scored["status"].to_list() == ["unmatched"] * 180 + ["ok"] * 60
    both = run.predictions.join(scored, on="id")
    for name in LABELS:
        np.testing.assert_allclose(both[f"score_{name}"], both[f"score_{name}_right"], atol=1e-5)


@pytest.mark.parametrize("job", ["open", "kernels"])
def test_a_scoring_job_refuses_signals_of_another_shape(trial, train, tmp_path, job):
    config, run = train(job)
    np.save(tmp_path / "short.npy", recordings()[1][:, :, :40])
    with pytest.raises(DataError, match=r"\(1, 40\).* \(1, 48\)"):
        trial.predict(config, model=run, settings={"clients.a.signal.array": tmp_path / "short.npy"})


@pytest.mark.slow
@pytest.mark.parametrize("encoder", [KERNELS, ENCODER], ids=["kernels", "ddsae"])
def test_a_sealed_relay_group_learns_from_signals_and_either_member_scores_a_row_alike(
    trial, federation, tmp_path, encoder
):
    config = federation({**encoder, "cut" if encoder is ENCODER else "components": 16})
    index = config["clients"]["a"]["data"].sort("row")
    for half, client in enumerate(config["clients"].values()):
        client |= {"data": index[half::2], "relay": "ward", "signal": {**client["signal"], "leads": [0, 1]}}
    run = trial.run(config, out=tmp_path, report=False)
    assert run.summary["protection"] == "sealed" and run.summary["test"]["auc"] > 0.9
    for idle in "ab":
        scored = trial.predict(
            config, model=run, settings={f"clients.{idle}.predict_data": index[:1].with_columns(id=pl.lit("x"))}
        )
        both = run.predictions.join(scored, on="id")
        for name in LABELS:
            np.testing.assert_allclose(both[f"score_{name}"], both[f"score_{name}_right"], atol=1e-5)


@pytest.mark.slow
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
        client["encoder"] |= {"epochs": 1} if client["encoder"]["kind"] == "ddsae" else {}
        others = [names[name] for name in client.get("policy", {}).get("relay_with", [])]
        client["policy"] = {**client.get("policy", {}), "min_rows": 10, "relay_with": others}
    run = trial.run(config, out=tmp_path / "run", settings={"splitnn.epochs": 1}, report=False)
    assert set(run.summary["without"]) == ({"limb", "chest"} if by_sex else {"a", "b"})
    assert [run.summary["rows"][part] for part in ("train", "validation", "test")] == [48, 6, 6]
    labels = run.predictions.filter(ecg_id="19").select(f"label_{name}" for name in example["SUPERCLASSES"])
    assert labels.row(0) == ("0", "1", "1", "0", "0")
