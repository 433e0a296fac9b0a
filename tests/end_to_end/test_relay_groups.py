"""Relay groups through real federations: a and b hold the same columns for different rows, and c holds others."""

import numpy as np
import polars as pl
import pytest

from colonnade_common.errors import DataError, PolicyError
from colonnade_common.models.parts import load_part
from colonnade_common.storage.state import separate, to_bytes
from colonnade_common.wire.relay_pb2 import Parcel

ROWS = 620
NAMES = ["glucose", "albumin", "ferritin"]
RANDOM = np.random.default_rng(0)
IDS = pl.Series("id", [f"p{row:03}" for row in range(ROWS)])
COLUMNS, OTHER = RANDOM.normal(size=(ROWS, 3)), RANDOM.normal(size=(ROWS, 2))
LAB = pl.from_numpy(COLUMNS * [1, 50, 0.1] + 100, NAMES).with_columns(IDS)
SERVER = pl.DataFrame({"id": IDS, "y": (COLUMNS[:, 0] - COLUMNS[:, 1] + OTHER[:, 0] > 0).astype(int)})


JOBS = {
    "sealed": {"epochs": 10, "batch_size": 128, "learning_rate": 0.05, "head": []},
    "open": {"epochs": 6, "batch_size": 32, "learning_rate": 0.01, "head": []},
}


def federation(protection="sealed", a=LAB[:310], b=LAB[290:600]):
    """Both members hold rows 290 to 309, and neither holds the last 20."""

    def client(table, *others):
        policy = {"allow_open": protection == "open", "relay_with": list(others)}
        own = {"data": table, "predict_data": table, "id": "id", "encoder": {"layers": [16, 4]}, "policy": policy}
        return {**own, "relay": "lab"} if others else own

    return {
        "job": {"seed": 0, "protection": protection, "validation_fraction": 0.1, "patience": 3, "baseline": False},
        "splitnn": JOBS[protection],
        "server": {"data": SERVER, "predict_data": SERVER.select("id"), "id": "id", "label": "y"},
        "clients": {"a": client(a, "b"), "b": client(b, "a"), "c": client(pl.from_numpy(OTHER).with_columns(IDS))},
    }


@pytest.fixture(scope="module", params=JOBS)
def trained(request, trial, tmp_path_factory):
    return trial.run(federation(request.param), out=tmp_path_factory.mktemp("relay") / "run")


@pytest.mark.slow
def test_a_group_learns_as_well_as_one_client_with_all_its_rows(trial, trained, tmp_path):
    config = federation(trained.summary["protection"], a=LAB[:600])
    del config["clients"]["b"], config["clients"]["a"]["relay"]
    pooled, relayed = trial.run(config, out=tmp_path / "run", report=False).summary, trained.summary
    assert relayed["rows"] == pooled["rows"]
    assert relayed["rows"]["aligned"] == 600
    assert relayed["test"]["auc"] == pytest.approx(pooled["test"]["auc"], abs=0.02)
    assert relayed["test"]["auc"] > 0.95
    assert set(relayed["without"]) == {"lab", "c"}


def test_members_end_with_the_same_steps_and_weights(trained):
    a, b = (load_part(trained.folder / name, party=name).state for name in "ab")
    np.testing.assert_equal(a["preparation"], b["preparation"])
    np.testing.assert_equal(a["inputs"], b["inputs"])
    if trained.summary["protection"] == "open":  # in a sealed job each has a share
        np.testing.assert_equal(a["model"], b["model"])


def test_the_server_never_sees_weights_or_fitted_steps_in_the_clear(trial, tmp_path):
    # Without early stopping, the saved weights are exactly those of the last parcel.
    settings = {"job.patience": None, "splitnn.epochs": 2}
    run = trial.run(federation("open"), out=tmp_path / "run", settings=settings, record=True, report=False)
    state = load_part(tmp_path / "run" / "b", party="b").state
    weights = [array.tobytes() for array in separate(state["model"])[1].values()]
    secrets = [data[start : start + 8] for data in weights for start in range(0, len(data) - 7, 8)]
    secrets += [name.encode() for name in NAMES]
    assert len(secrets) > 50
    assert all(secret in to_bytes(state) for secret in secrets)  # the search would find them

    messages = [message for name in "ab" for message in run.received("server", name)]
    assert {message.sender for message in messages if isinstance(message, Parcel)} == {"a", "b"}
    seen = b"".join(message.SerializeToString() for message in messages)
    seen += b"".join(path.read_bytes() for path in (tmp_path / "run" / "server").rglob("*") if path.is_file())
    assert not [secret for secret in secrets if secret in seen]
    assert not any(isinstance(message, Parcel) for message in run.received("c", "server"))


@pytest.mark.parametrize("tables", [{}, {"a": LAB[600:].with_columns(id=pl.col("id") + "x"), "b": LAB[:600]}])
def test_whichever_member_holds_a_row_scores_it_alike(trial, trained, tables):
    scored = trial.predict(federation(trained.summary["protection"], **tables), model=trained)
    assert scored["status"].to_list() == ["ok"] * 600 + ["unmatched"] * 20
    both = trained.predictions.join(scored, on="id")
    assert len(both) == 120
    np.testing.assert_allclose(both["score"], both["score_right"], atol=1e-5)


def test_members_scale_wide_principal_components_alike(trial, tmp_path):
    """Eight near copies give a component that spreads too far for the network, by a factor that is fitted."""
    copies = pl.from_numpy(COLUMNS[:, :1] + RANDOM.normal(0, 0.1, (ROWS, 8))).with_columns(IDS)
    job = {"splitnn.epochs": 1, **{f"clients.{name}.prepare": [{"step": "pca", "components": 2}] for name in "ab"}}
    run = trial.run(federation(a=copies[:310], b=copies[290:600]), out=tmp_path, settings=job, report=False)
    first, second = (trial.predict(federation(a=a, b=copies), model=run) for a in (copies, copies[:1]))
    assert first.equals(second)


def test_a_site_hands_nothing_to_a_member_that_it_has_not_named(trial, tmp_path):
    with pytest.raises(PolicyError, match=r'add "b" to relay_with under \[clients.a.policy\]'):
        trial.run(federation(), out=tmp_path / "run", settings={"clients.a.policy.relay_with": ["c"]})


def test_a_member_that_lacks_a_column_is_told_which(trial, tmp_path):
    with pytest.raises(DataError, match="albumin"):
        trial.run(federation(b=LAB[290:600].drop("albumin")), out=tmp_path / "run")


@pytest.mark.parametrize("protection", JOBS)
@pytest.mark.parametrize("shape", [(3, 16), (2, 24)])
def test_members_with_unlike_signals_are_refused(trial, tmp_path, shape, protection):
    config = federation(protection, a=IDS[:310].to_frame().with_row_index(), b=IDS[290:].to_frame().with_row_index())
    for name, own in {"a": (2, 16), "b": shape}.items():
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(0).normal(size=(330, *own)))
        config["clients"][name]["signal"] = {"column": "index", "array": str(tmp_path / f"{name}.npy")}
        config["clients"][name]["encoder"] = {"kind": "ddsae", "layers": [4], "epochs": 1}
    with pytest.raises(DataError, match="leads × samples"):
        trial.run(config, out=tmp_path / "run")
