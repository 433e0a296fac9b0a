"""WFDB records. The label is the height of a wave in lead I, and lead II has another wave."""

import numpy as np
import pandas as pd
import pytest
import wfdb

from colonnade import DataError
from colonnade_common.federation.loading import override
from end_to_end.files.study import IDS, ROWS

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # wfdb's use of pandas

HEIGHTS = np.random.default_rng(0).integers(1, 7, (ROWS, 2)) / 4 + 0.125
WAVES = (HEIGHTS[:, :, None] * np.sin(np.arange(32) / 2)).round(3)
ENCODER = {"kind": "kernels", "kernels": 8, "dilations": [1], "components": 4}
# How a record may be stored: the order of its leads, its unit, the factor from millivolts, and its rate.
FORMS = {
    "usual": ([0, 1], "mV", 1, 100),
    "swapped": ([1, 0], "mV", 1, 100),
    "micro": ([0, 1], "uV", 1000, 100),
    "fast": ([0, 1], "mV", 1, 500),
}
RELAY = {"relay": "wards", "policy.min_rows": 10}
PLAIN = ["usual"] * ROWS
MIXED = ["usual", "swapped", "micro"] * (ROWS // 3)


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")

    def index(forms, rows=slice(None)):
        names = [
            f"{form}{heights[0] * 8:.0f}-{heights[1] * 8:.0f}" for form, heights in zip(forms, HEIGHTS, strict=True)
        ]
        for name, form, waves in zip(names, forms, WAVES, strict=True):
            order, unit, factor, hertz = FORMS[form]
            if not (folder / f"{name}.hea").exists():
                storage = {
                    "fmt": ["16"] * 2,
                    "adc_gain": [1000 / factor] * 2,
                    "baseline": [0, 0],
                    "write_dir": str(folder),
                }
                wfdb.wrsamp(
                    name, hertz, [unit] * 2, [("I", "II")[at] for at in order], waves[order].T * factor, **storage
                )
        return pd.DataFrame({"id": IDS, "record": names})[rows]

    def federation(**clients):
        server = pd.DataFrame({"id": IDS, "y": HEIGHTS[:, 0]})
        common = {"id": "id", "signal": {"column": "record", "folder": folder}, "encoder": ENCODER}
        tables = {name: index(*held) for name, held in clients.items()}
        return {
            "job": {"model": "linear", "seed": 0, "baseline": False},
            "server": {"data": server, "predict_data": server, "id": "id", "label": "y"},
            "clients": {name: {"data": table, "predict_data": table, **common} for name, table in tables.items()},
        }

    return federation


@pytest.fixture(scope="module")
def model(trial, federation, tmp_path_factory):
    return trial.run(federation(lab=[PLAIN]), out=tmp_path_factory.mktemp("model"), report=False)


@pytest.mark.slow
def test_records_in_another_order_or_unit_train_as_the_usual_ones(trial, federation, model, tmp_path):
    run = trial.run(federation(lab=[MIXED]), out=tmp_path, report=False)
    assert model.summary["test"]["r2"] > 0.9
    np.testing.assert_allclose(run.predictions["prediction"], model.predictions["prediction"], atol=1e-3)


@pytest.mark.parametrize("form", ["swapped", "micro"])
def test_a_whole_batch_in_another_order_or_unit_is_scored_as_the_usual_one(trial, federation, model, form):
    both = model.predictions.join(trial.predict(federation(lab=[[form] * ROWS]), model=model), on="id")
    np.testing.assert_allclose(both["prediction_right"], both["prediction"], atol=1e-3)


def test_a_batch_at_another_rate_is_refused(trial, federation, model):
    with pytest.raises(DataError, match=r"^lab: .*500 Hz, but the model was trained on 100 Hz"):
        trial.predict(federation(lab=[["fast"] * ROWS]), model=model)


def relayed(config):
    settings = {f"clients.{name}.{key}": value for name in config["clients"] for key, value in RELAY.items()}
    return override(config, {"job.model": "splitnn", "splitnn": {"epochs": 3, "head": []}, **settings})


@pytest.mark.slow
@pytest.mark.parametrize("form", ["swapped", "micro"])
def test_a_later_member_of_a_relay_group_reads_its_records_as_the_first_does(trial, federation, tmp_path, form):
    usual, other = (
        relayed(federation(lab=[PLAIN, slice(60)], bank=[[each] * ROWS, slice(60, None)])) for each in ("usual", form)
    )
    expected = trial.run(usual, out=tmp_path / "usual", report=False).predictions
    run = trial.run(other, out=tmp_path / "other", report=False)
    for found in (
        run.predictions,
        expected.select("id").join(trial.predict(other, model=run), on="id", maintain_order="left"),
    ):
        np.testing.assert_allclose(found["prediction"], expected["prediction"], atol=2e-3)


def test_members_keep_their_own_positions_in_an_array_but_not_another_unit(trial, federation, tmp_path):
    def config(factor):
        config = federation(lab=[PLAIN], bank=[PLAIN])
        for at, (name, client) in enumerate(config["clients"].items()):
            np.save(tmp_path / f"{name}.npy", WAVES[:, ::-1] * factor if at else WAVES)
            client["data"] = client["predict_data"] = pd.DataFrame({"id": IDS, "record": range(ROWS)})[at::2]
            client["signal"] = {"column": "record", "array": tmp_path / f"{name}.npy", "leads": [at]}
        return relayed(config)

    run = trial.run(config(1), out=tmp_path / "run", report=False)
    scored = trial.predict(config(1), model=run).to_pandas()
    assert scored.groupby(HEIGHTS[:, 0])["prediction"].nunique().tolist() == [1] * 6
    with pytest.raises(DataError, match=r"^bank: .*1e\+03 times as large"):
        trial.run(config(1000), out=tmp_path / "refused")
