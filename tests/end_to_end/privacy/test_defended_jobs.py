"""What travels in a defended job."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from colonnade.runs import TRANSCRIPTS
from colonnade_common.errors import PolicyError
from colonnade_common.link.tensors import unpack
from colonnade_common.link.transcript import replay
from colonnade_common.models.parts import load_part
from colonnade_common.privacy.codes import CodeNoise
from colonnade_common.wire.job_pb2 import Split
from colonnade_common.wire.splitnn_pb2 import Embedding, Gradient
from colonnade_common.wire.trees_pb2 import RandomisedBins, Sides
from support import QUICK, open_job

PCA = {"clients.lab.prepare": [{"step": "pca", "components": 3}]}
FROZEN = {**open_job("lab"), **PCA, "splitnn.frozen": True, "splitnn.epochs": 2}
NOISY = {**FROZEN, "clients.lab.privacy.code_epsilon": 0.1, "job.validation_fraction": 0.1}


def codes(messages):
    return [unpack(message.values.numbers) for message in messages if isinstance(message, Embedding)]


def scoring(config, rows=slice(None)):
    for party in (config["server"], config["clients"]["lab"]):
        party["predict_data"] = party["data"]
    config["server"]["predict_data"] = config["server"]["data"][rows]
    config["clients"]["lab"]["policy"] = {"allow_open": True}
    return config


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
    trial.predict(scoring(federation()), model=noisy, settings={"network.transcripts": tmp_path})
    scored = np.vstack(codes(replay(tmp_path, receiver="server", sender="lab")))
    assert set(map(bytes, scored)) == set(map(bytes, np.vstack(codes(noisy.received("server", "lab")))))


def test_the_same_seed_does_not_repeat_the_noise(trial, federation, noisy, tmp_path):
    again = trial.run(federation(), out=tmp_path, settings=NOISY, record=True, report=False)
    first, second = (codes(run.received("server", "lab"))[0].ravel() for run in (noisy, again))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


def test_a_server_keeps_its_randomised_labels_from_job_to_job(trial, federation, tmp_path):
    def coefficients(name, home):
        settings = {**QUICK["linear"], "privacy.label_epsilon": 2.5}
        run = trial.run(federation(), out=tmp_path / name, settings=settings, ledgers=tmp_path / home, report=False)
        return run.summary["linear"]["coefficients"]["own"]

    first, again, elsewhere = coefficients("a", "one"), coefficients("b", "one"), coefficients("c", "two")
    assert first == pytest.approx(again, abs=1e-6)
    assert first != pytest.approx(elsewhere, abs=1e-6)


@pytest.mark.slow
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


SEALED_CODES = {**QUICK["splitnn"], "splitnn.frozen": True}
OPEN_BINS = {**QUICK["trees"], **open_job("lab"), "helper.enabled": False}
# The job, and the defence: a key of the lab's `privacy`.
COLUMN_DEFENCES = {
    "sealed codes": (SEALED_CODES, "code_epsilon"),
    "sealed bins": (QUICK["trees"], "bin_epsilon"),
    "open bins with no helper": (OPEN_BINS, "bin_epsilon"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", COLUMN_DEFENCES)
def test_a_defence_hides_the_columns_from_the_model_and_each_row_keeps_its_noise(trial, federation, tmp_path, case):
    job, key = COLUMN_DEFENCES[case]
    # With the labels alone at the server, all that the model knows has passed through the defence.
    job = {**job, "server.exclude": ["own"], "job.test_fraction": 0.5}
    slight, strong = (
        trial.run(
            federation(), out=tmp_path / name, settings={**job, f"clients.lab.privacy.{key}": value}, report=False
        )
        for name, value in {"slight": 1000 if key == "code_epsilon" else 20, "strong": 0.01}.items()
    )
    assert slight.summary["protection"] == case.split()[0]
    # Chance is 0.5, with a deviation of 0.027.
    assert slight.summary["test"]["auc"] > 0.68 and abs(strong.summary["test"]["auc"] - 0.5) < 0.135

    helper = {"helper.enabled": job.get("helper.enabled", True)}
    whole, some = (
        trial.predict(scoring(federation(), rows), model=strong, settings=helper)
        for rows in (slice(None), slice(None, None, -3))
    )
    assert whole["score"].n_unique() > 4
    assert some.equals(whole[::-3])
    assert (
        strong.predictions.select("id")
        .join(whole, on="id", maintain_order="left")["score"]
        .equals(strong.predictions["score"])
    )


def test_open_trees_send_bins_that_flip_at_the_stated_rate_and_scoring_repeats_them(
    trial, federation, people, tmp_path
):
    job = {
        **OPEN_BINS,
        "clients.lab.privacy.bin_epsilon": 1,
        "clients.lab.exclude": [*"abcd", "age", "postcode", "name"],
    }
    run = trial.run(federation(), out=tmp_path / "run", settings=job, record=True, report=False)

    def by_id(heard, kind, field):
        """The lab's one binary column as it crossed."""
        [split] = [m for m in replay(heard, receiver="lab", sender="server") if isinstance(m, Split)]
        [sent] = [m for m in replay(heard, receiver="server", sender="lab") if isinstance(m, kind)]
        return unpack(getattr(sent, field))[np.argsort(unpack(split.rows)), 0].astype(bool)

    bins = by_id(run.folder / TRANSCRIPTS, RandomisedBins, "bins")
    flips = int((bins != people.sort("id")["e"].to_numpy()).sum())
    assert stats.binomtest(flips, len(people), 1 / (1 + np.e)).pvalue > 1e-6
    for heard in tmp_path / "first", tmp_path / "second":
        trial.predict(
            scoring(federation()), model=run, settings={"helper.enabled": False, "network.transcripts": heard}
        )
        assert (by_id(heard, Sides, "left") == ~bins).all()


@pytest.mark.parametrize("model", ["splitnn", "trees"])
def test_a_sealed_model_learns_from_randomised_labels_and_scores_as_it_tested(trial, federation, tmp_path, model):
    job = {**QUICK[model], "privacy.label_epsilon": 3}
    noisy, elsewhere = (trial.run(federation(), out=tmp_path / home, settings=job, report=False) for home in "ab")
    # One seed and the same rows, but each server has a key of its own.
    assert noisy.predictions["id"].equals(elsewhere.predictions["id"])
    assert not noisy.predictions["score"].equals(elsewhere.predictions["score"])
    assert noisy.summary["test"]["auc"] > 0.65
    both = noisy.predictions.join(trial.predict(scoring(federation()), model=noisy), on="id")
    assert both["score"].equals(both["score_right"])


def test_a_sealed_frozen_job_leaves_a_clients_layers_out_and_needs_no_compression(trial, federation, tmp_path):
    frozen, bare = (
        trial.run(federation(), out=tmp_path / str(len(job)), settings=job, report=False)
        for job in ({**SEALED_CODES, "clients.lab.encoder.layers": [2]}, QUICK["splitnn"])
    )
    assert frozen.predictions.equals(bare.predictions) and frozen.summary["test"]["auc"] > 0.75


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({**FROZEN, "clients.lab.policy.max_code_epsilon": 4}, "lab.*requires a defence.*code_epsilon at most 4"),
        ({**open_job("lab"), "splitnn.frozen": True}, "no step compresses"),
    ],
)
def test_a_site_refuses_a_job_that_would_expose_its_columns(trial, federation, tmp_path, settings, message):
    with pytest.raises(PolicyError, match=message):
        trial.run(federation(), out=tmp_path, settings=settings)
