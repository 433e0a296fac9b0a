"""The limit in bits, in real jobs at sites that hold a study to its approval."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

from colonnade import PolicyError
from colonnade_common.jobs.account import DECISIONS
from colonnade_common.numeric.grids import Digits, Steps
from colonnade_common.shares.grid import Whole

GRIDS = {grid.__name__: grid for grid in (Digits, Steps, Whole)}
LINEAR = {"job.model": "linear"}


def federation(rows=400, **policy):
    """As at real sites: the client has its limit, and is shown none of its figures."""
    random = np.random.default_rng(0)
    x, ids = random.normal(size=(rows, 14)), [f"p{row}" for row in range(rows)]
    own, theirs = (
        pl.DataFrame(part, [f"{name}{k}" for k in range(7)]) for name, part in (("s", x[:, :7]), ("c", x[:, 7:]))
    )
    labels = (x[:, 0] + x[:, 7] - x[:, 8] + random.logistic(size=rows) > 1).astype(int)
    return {
        "study": {"show_owners": False},
        "server": {
            "data": own.with_columns(id=pl.Series(ids), y=labels),
            "id": "id",
            "label": "y",
            "policy": {"max_bits_per_row": 0.5},
        },
        "clients": {
            "lab": {"data": theirs.with_columns(id=pl.Series(ids)), "id": "id", "policy": {"approve": "ask", **policy}}
        },
    }


def ledger(folder, event):
    entries = map(json.loads, (folder / "lab" / "ledger.jsonl").read_text().splitlines())
    return [entry for entry in entries if entry["event"] == event]


def spent(folder):
    bits = Counter()
    for entry in ledger(folder, "spent"):
        bits.update(entry["bits"])
    return +bits


def witnessed(run, party):
    """Return the bits of each kind that `party` saw, once each value is found on the grid that was declared for it."""
    bits = Counter()
    for message in run.received(party, "_engine"):
        fields, values = json.loads(message.grid), np.frombuffer(message.values)
        grid = GRIDS[fields.pop("kind")](**fields)
        first, last = grid.span
        low, high = np.full(len(values), first), np.full(len(values), last)
        for _ in range(grid.bits):
            is_above = grid.values(middle := (low + high) // 2) < values
            low, high = np.where(is_above, middle + 1, low), np.where(is_above, high, middle)
        assert (grid.values(low) == values).all(), message.what
        bits[message.what] += len(values) * (last - first).bit_length()
    return bits


EVERYTHING = {
    "linear": {
        **LINEAR,
        "linear.l2": 0,
        "job.folds": 2,
        "job.test_fraction": 0.2,
        "job.threshold": "f1",
        "select.keep": 6,
    },
    "trees": {
        "job.model": "trees",
        "trees.rounds": 25,
        "trees.depth": 1,
        "job.validation_fraction": 0.2,
        "job.patience": 20,
    },
}


@pytest.mark.parametrize("model", ["linear", pytest.param("trees", marks=pytest.mark.slow)])
def test_every_opened_value_lies_on_its_grid_and_the_ledger_has_their_bits(trial, tmp_path, model):
    settings = {**EVERYTHING[model], "study.show_owners": True, "server.policy.max_bits_per_row": 2}
    run = trial.run(federation(publish=True, max_bits_per_row=20), out=tmp_path, settings=settings, record=True)
    seen, [end] = {party: witnessed(run, party) for party in run.parties}, ledger(tmp_path, "end")
    assert {"metrics", "curves", "loss", "reliance"} < seen["server"].keys() and len(seen["lab"]) > 1
    assert end["opened"] == run.summary["opened"]
    for party, bits in seen.items():
        assert {own["what"]: own["bits"] for own in end["opened"] if own["to"] in (party, "everyone")} == bits
    decisions = seen["lab"]["decisions"]
    assert spent(tmp_path) == {
        DECISIONS: decisions,
        **{party: bits.total() - decisions for party, bits in seen.items()},
    }
    assert run.summary["study"]["bits"] == {
        "lab": {"used": spent(tmp_path)["server"], "limit": 8000},
        "server": {"used": spent(tmp_path)["lab"], "limit": 800},
    }
    assert len(run.summary["curve"]) <= 20


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, LINEAR], ids=["default", "linear"])
def test_a_default_job_on_3000_rows_shows_the_server_under_1500_bits_and_a_client_only_decisions(
    trial, tmp_path, settings
):
    run = trial.run(federation(3000), out=tmp_path, settings=settings, record=True)
    assert 1000 < witnessed(run, "server").total() < 1500
    assert {entry["what"] for entry in run.summary["opened"] if entry["to"] != "server"} <= {"decisions"}
    assert spent(tmp_path).keys() <= {"server", DECISIONS}
    assert len(run.summary["operating_points"]) == 20 and run.summary["without"] and run.predictions.is_empty()


def test_a_job_leaves_figures_out_before_it_is_refused_and_a_repeat_is_free(trial, tmp_path):
    config = federation(max_bits_per_row=1.5)

    def run(name, **settings):
        return trial.run(config, out=tmp_path / name, ledgers=tmp_path, settings=LINEAR | settings)

    first = run("first")
    used = spent(tmp_path)["server"]
    assert first.summary["test"]["auc"] > 0.7 and first.summary["linear"]["coefficients"] and first.summary["curve"]
    assert first.summary["operating_points"] is None and "Metrics" in first.report.read_text()
    for summary in first.parties.values():
        [note] = [note for note in summary["notes"] if "left out" in note]
        assert "the report's curves" in note and "the limit of lab" in note and f"{600 - used} of its 600 bits" in note

    assert run("again").summary["test"] == first.summary["test"] and spent(tmp_path)["server"] == used
    with pytest.raises(PolicyError, match=r"must show the others \d+ bits, and the limit of lab has \d+ of its 600"):
        for l2 in range(2, 6):
            assert not run(str(l2), **{"linear.l2": l2}).summary["curve"]
    assert used < spent(tmp_path)["server"] <= 600


def test_an_optional_clients_limit_counts_only_the_people_whom_it_holds(trial, tmp_path):
    config = federation()
    lab = config["clients"]["lab"]
    lab["data"] = lab["data"].with_columns(id=pl.when(pl.int_range(400) < 250).then("id").otherwise("x" + pl.col("id")))
    run = trial.run(config, out=tmp_path, settings={**LINEAR, "clients.lab.optional": True}, report=False)
    assert run.summary["rows"]["aligned"] == 400 and run.summary["study"]["bits"]["lab"]["limit"] == 8 * 250


@pytest.mark.slow
def test_a_site_publishes_its_figures_without_seeing_them(trial, tmp_path):
    config = federation(publish=True)
    ward = np.where(np.arange(400) == 9, "Huntington", np.array(["east", "west"])[np.arange(400) % 2])
    config["clients"]["lab"]["data"] = config["clients"]["lab"]["data"].with_columns(ward=ward)
    settings = {**LINEAR, "linear.l2": 0, "job.test_fraction": 0}
    run = trial.run(config, out=tmp_path / "unseen", settings=settings, record=True)
    assert witnessed(run, "lab").keys() == {"decisions"} and run.parties["lab"]["linear"]["effects"] is None
    assert run.parties["lab"]["published"] and "c0" in run.report.read_text()
    assert not any(b"Huntington" in message.SerializeToString() for message in run.received("server", "lab"))

    seen = settings | {"study.show_owners": True, "linear.accept_label_exposure": True}
    own = trial.run(config, out=tmp_path / "seen", settings=seen, report=False).parties["lab"]["linear"]
    for kind in "coefficients", "effects":
        assert run.summary["published"]["lab"][kind] == {name: value for name, value in own[kind].items() if value}


def test_the_servers_limit_keeps_a_clients_figures_from_it_and_a_trial_says_so(trial, tmp_path):
    config, settings = federation(200, approve="all"), {**LINEAR, "study.show_owners": True}
    run = trial.run(config, out=tmp_path / "limited", settings=settings, report=False)
    assert run.parties["lab"]["linear"]["coefficients"] is None
    for summary in run.parties.values():
        assert any(
            "left out the figures by column for lab, since the server's limit" in note for note in summary["notes"]
        )

    del config["server"]["policy"]
    run = trial.run(config, out=tmp_path / "lifted", settings=settings, report=False)
    assert len(run.parties["lab"]["linear"]["coefficients"]) == 7
    assert "of the 1,600 bits that lab allows a study. It would leave out" in run.summary["study"]["at_real_sites"]
