import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, f1_score, r2_score, roc_auc_score

from colonnade import ConfigError, DataError, PolicyError
from colonnade_common.errors import public_kind
from colonnade_common.shares.ring import RingOverflowError
from support import QUICK, federation, open_job, synthetic_tables

OPEN = {
    **open_job("lab", "bank"),
    "splitnn": {"epochs": 15, "batch_size": 64, "learning_rate": 0.01, "schedule": "constant", "head": [16, 8]},
}
LEARNS = QUICK["splitnn"]


def train_bytes(run):
    return sum(flow["payload_bytes"] for flow in run.summary["wire"]["links"] if flow["phase"] == "train")


@pytest.mark.parametrize("job", [{}, {**OPEN, "splitnn.codec": "int8"}], ids=["sealed", "open"])
@pytest.mark.slow
def test_the_same_seed_gives_the_same_predictions_after_the_files_are_reordered(train, job):
    tables = synthetic_tables()
    shuffled = {party: table.sample(fraction=1, shuffle=True, seed=len(party)) for party, table in tables.items()}
    steps = {"clients.lab.prepare": [{"step": "pca", "components": 2}], **job}
    first, second, other = train(tables, steps), train(shuffled, steps), train(tables, {**steps, "job.seed": 1})
    assert first.predictions.equals(second.predictions)
    assert not first.predictions.equals(other.predictions)


@pytest.mark.parametrize("helper", [True, False])
def test_only_rows_that_every_party_holds_are_used(train, helper):
    tables = synthetic_tables()
    tables = {"server": tables["server"][:280], "lab": tables["lab"][30:].reverse(), "bank": tables["bank"][::2]}
    run = train(tables, QUICK["linear"] if helper else {**OPEN, "helper.enabled": False})
    shared = set.intersection(*(set(table["id"]) for table in tables.values()))
    assert [summary["rows"]["aligned"] for summary in run.parties.values()] == [len(shared)] * 3
    assert set(run.predictions["id"]) <= shared
    assert run.summary["test"]["auc"] > 0.9  # which rows in another order would not give


@pytest.mark.parametrize("job", [LEARNS, OPEN], ids=["sealed", "open"])
def test_a_server_with_labels_alone_learns_from_its_clients(train, job):
    tables = synthetic_tables(rows=600)
    tables["bank"] = tables["bank"].hstack(tables["server"].select("x0", "x1"))
    tables["server"] = tables["server"].select("id", "y")
    summary = train(tables, {**job, "job.baseline": True}).summary
    assert summary["baseline"]["auc"] == 0.5
    assert summary["test"]["auc"] > max(0.95, *(metrics["auc"] for metrics in summary["without"].values()))


def test_the_summary_agrees_with_the_predictions(train):
    run = train(synthetic_tables("multiclass"), LEARNS)
    rows, scores = run.predictions, run.predictions.select("score_blue", "score_green", "score_red").to_numpy()
    assert run.summary["test"] == pytest.approx(
        {
            "accuracy": accuracy_score(rows["label"], rows["prediction"]),
            "f1": f1_score(rows["label"], rows["prediction"], average="macro"),
            "auc": roc_auc_score(rows["label"], scores, multi_class="ovr"),
        },
        abs=1e-3,
    )
    run = train(synthetic_tables("regression"), QUICK["linear"])
    r2 = r2_score(run.predictions["label"].cast(float), run.predictions["prediction"])
    assert run.summary["test"]["r2"] == pytest.approx(r2, abs=1e-3)
    assert r2 > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("job", [LEARNS, {**OPEN, "splitnn.learning_rate": 0.02}], ids=["sealed", "open"])
def test_early_stopping_keeps_the_best_epoch_at_every_party(train, job):
    tables = synthetic_tables()
    noise = np.random.default_rng(1).random(300) < 0.3
    tables["server"] = tables["server"].with_columns(y=pl.col("y") ^ pl.Series(noise.astype(int)))
    settings = {**job, "job.validation_fraction": 0.2, "splitnn.schedule": "constant"}
    stopped = train(tables, {**settings, "job.patience": 3, "splitnn.epochs": 200})
    best, curve = stopped.summary["splitnn"]["best_epoch"], stopped.summary["curve"]
    assert curve[-1]["step"] == best + 3 and len(curve) <= 20 + 200 * (job != LEARNS)
    assert stopped.predictions.equals(train(tables, {**settings, "splitnn.epochs": best}).predictions)


def test_codecs_send_fewer_bytes_and_still_learn(train):
    tables = synthetic_tables(rows=2000)
    wide = {**OPEN, "splitnn.batch_size": 200, "splitnn.epochs": 8}
    wide |= {f"clients.{name}.encoder.layers": [32, 16] for name in ("lab", "bank")}
    exact = train(tables, wide)
    for codec, saving in {"float16": 1.9, "int8": 3.7, "int4": 7}.items():
        coded = train(tables, {**wide, "splitnn.codec": codec})
        assert train_bytes(exact) > saving * train_bytes(coded)
        assert coded.summary["test"]["auc"] == pytest.approx(exact.summary["test"]["auc"], abs=0.005)


def test_frozen_codes_cross_once_and_no_gradient_returns(train):
    pca = {f"clients.{name}.prepare": [{"step": "pca", "components": 2}] for name in ("lab", "bank")}
    run = train(synthetic_tables(), {**pca, **OPEN, "splitnn.frozen": True}, record=True)
    assert "Gradient" not in {type(message).__name__ for message in run.received("lab", "server")}
    codes = [message for message in run.received("server", "lab") if type(message).__name__ == "Embedding"]
    assert sum(message.values.numbers.shape[0] for message in codes) == 300
    assert run.summary["test"]["auc"] > 0.7


@pytest.mark.parametrize("prepare", [[], [{"step": "correlation_filter"}], [{"step": "pca", "components": 3}]])
def test_a_client_whose_steps_compress_nothing_refuses_to_be_frozen(train, prepare):
    tables = synthetic_tables()
    del tables["bank"]
    with pytest.raises(PolicyError, match="lab: refuses an open, frozen job"):
        train(tables, {**open_job("lab"), "clients.lab.prepare": prepare, "splitnn.frozen": True})


def test_a_split_column_and_groups_decide_the_test_rows(train):
    tables = synthetic_tables()
    family = pl.Series("family", np.arange(300) // 5)
    tables["server"] = tables["server"].with_columns(family, fold=pl.Series(["Train"] * 250 + ["test"] * 50))
    run = train(tables, {"job.split_column": "fold", "job.group": "family"})
    assert run.predictions["id"].to_list() == tables["server"]["id"][250:].to_list()
    assert run.summary["columns"]["server"]["table"] == 2
    run = train(tables, {"job.group": "family", "server.exclude": ["fold"]})
    assert set(run.predictions.join(tables["server"], on="id")["family"].value_counts()["count"]) == {5}


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({**OPEN, "clients.lab.device": "cuda:63"}, ConfigError, 'lab: torch cannot compute on device = "cuda:63"'),
        ({"splitnn.class_weight": {"maybe": 2}}, ConfigError, 'names "maybe", but the classes are "0", "1"'),
        ({"clients.lab.exclude": ["x2", "x3", "x4"]}, DataError, "lab: .* has no column to train on"),
        ({**OPEN, "clients.lab.encoder.layers": [300]}, PolicyError, "lab: refuses a cut of width 300"),
        ({"helper.enabled": False, "job.model": "linear"}, ConfigError, "needs a helper"),
        ({"clients.lab.encoder.kind": "kernels"}, ConfigError, "lab: .* the kernels encoder needs signals"),
        ({"job.model": "trees", "trees.depth": 12, "trees.rounds": 100_000}, ConfigError, "server: .*could not finish"),
        ({**QUICK["trees"], "trees.l2": 1e30}, DataError, "too large for the arithmetic on shares"),
    ],
)
def test_a_fault_is_named_with_its_party(train, settings, error, words):
    with pytest.raises(error, match=words):
        train(synthetic_tables(), settings)


def test_any_error_of_a_worker_reaches_the_launcher_as_its_public_kind():
    class HomeMadeError(PolicyError):
        def __init__(self, first, second):
            super().__init__(first + second)

    kinds = {RingOverflowError("large"): "DataError", HomeMadeError("a", "b"): "PolicyError"}
    assert {error: public_kind(error) for error in kinds} == kinds


def test_a_finished_run_is_never_overwritten_and_a_failed_one_may_be_repeated(trial, tmp_path):
    config = federation(synthetic_tables(), tmp_path)
    with pytest.raises(PolicyError):
        trial.run(config, out=tmp_path / "run", settings={"clients.lab.policy.max_traffic_gb": 1e-6})
    job = trial.run(config, out=tmp_path / "run").summary["job"]
    with pytest.raises(ConfigError, match="holds a finished run"):
        trial.run(config, out=tmp_path / "run")
    assert job in (tmp_path / "run" / "server" / "summary.json").read_text()
    assert not list((tmp_path / "run").glob("*/checkpoints"))


def test_a_folder_with_a_model_of_the_users_own_is_refused(trial, tmp_path):
    (tmp_path / "run" / "lab" / "model").mkdir(parents=True)
    with pytest.raises(ConfigError, match="would overwrite"):
        trial.run(federation(synthetic_tables(), tmp_path), out=tmp_path / "run")
