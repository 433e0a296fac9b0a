"""What travels in a defended job."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from colonnade_common.errors import PolicyError
from colonnade_common.link.tensors import unpack
from colonnade_common.link.transcript import replay
from colonnade_common.privacy.codes import CodeNoise
from colonnade_common.storage.models import load_part
from colonnade_common.wire.splitnn_pb2 import Embedding, Gradient

FROZEN = {"splitnn.frozen": True, "splitnn.epochs": 2, "clients.lab.prepare": [{"step": "pca", "components": 3}]}
NOISY = {**FROZEN, "clients.lab.privacy.code_epsilon": 0.1, "job.validation_fraction": 0.1}


def codes(messages):
    return [unpack(message.values.numbers) for message in messages if isinstance(message, Embedding)]


@pytest.fixture(scope="module")
def noisy(trial, federation, tmp_path_factory):
    return trial.run(federation(), out=tmp_path_factory.mktemp("noisy"), settings=NOISY, record=True, report=False)


def test_every_code_on_the_wire_carries_the_noise_and_no_gradient_returns(noisy):
    train, validation, validation_again, test = codes(noisy.received("server", "lab"))
    noise = CodeNoise(**load_part(noisy.folder / "lab", party="lab").state["model"]["noise"])
    # At so low an ε, the code itself is lost in the noise.
    sent = np.vstack([train, validation, test]) * noise.scale(3)
    assert stats.kstest(sent.ravel(), stats.norm(scale=noise.deviation).cdf).pvalue > 1e-6
    assert (validation == validation_again).all()
    assert not any(isinstance(message, Gradient) for message in noisy.received("lab", "server"))
    assert noisy.parties["lab"]["privacy"] == {"row_epsilon": 0.1, "row_delta": 1e-5}


def test_scoring_a_row_again_repeats_its_noisy_code(trial, federation, noisy, tmp_path):
    config = federation()
    for party in (config["server"], config["clients"]["lab"]):
        party["predict_data"] = party["data"]
    trial.predict(config, model=noisy, settings={"network.transcripts": tmp_path})
    scored = np.vstack(codes(replay(tmp_path, receiver="server", sender="lab")))
    assert set(map(bytes, scored)) == set(map(bytes, np.vstack(codes(noisy.received("server", "lab")))))


def test_the_same_seed_does_not_repeat_the_noise(trial, federation, noisy, tmp_path):
    again = trial.run(federation(), out=tmp_path, settings=NOISY, record=True, report=False)
    first, second = (codes(run.received("server", "lab"))[0].ravel() for run in (noisy, again))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


def test_a_server_keeps_its_randomised_labels_from_job_to_job(trial, federation, tmp_path):
    def coefficients(name, home):
        settings = {"job.model": "linear", "privacy.label_epsilon": 2.5}
        run = trial.run(federation(), out=tmp_path / name, settings=settings, ledgers=tmp_path / home, report=False)
        return run.summary["linear"]["coefficients"]["own"]

    first, again, elsewhere = coefficients("a", "one"), coefficients("b", "one"), coefficients("c", "two")
    assert first == pytest.approx(again, abs=1e-6)
    assert first != pytest.approx(elsewhere, abs=1e-6)


def test_a_model_trained_on_randomised_labels_finds_the_true_coefficient(trial, tmp_path):
    random = np.random.default_rng(0)
    ids, column = np.arange(30_000), random.normal(size=30_000)
    labels = (column - 1 + random.logistic(size=30_000) > 0).astype(int)
    config = {
        "job": {"model": "linear", "baseline": False},
        "privacy": {"label_epsilon": 1},
        "server": {"data": pl.DataFrame({"id": ids, "y": labels}), "id": "id", "label": "y"},
        "clients": {"lab": {"data": pl.DataFrame({"id": ids, "x": column}), "id": "id"}},
    }
    run = trial.run(config, out=tmp_path, report=False)
    # Without the correction, these would be about 0.35 and -0.38.
    assert run.parties["lab"]["linear"]["coefficients"]["x"] == pytest.approx(1, abs=0.25)
    assert run.summary["linear"]["intercept"] == pytest.approx(-1, abs=0.25)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({**FROZEN, "clients.lab.policy.max_code_epsilon": 4}, "lab.*requires a defence.*code_epsilon at most 4"),
        ({"splitnn.frozen": True}, "no step compresses"),
    ],
)
def test_a_site_refuses_a_job_that_would_expose_its_columns(trial, federation, tmp_path, settings, message):
    with pytest.raises(PolicyError, match=message):
        trial.run(federation(), out=tmp_path, settings=settings)
