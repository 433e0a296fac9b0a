"""What the parties of real jobs receive."""

import json

import numpy as np
import pytest
from scipy.stats import chisquare

from colonnade_common.models import SPECS
from colonnade_common.models.parts import load_part
from colonnade_common.programs.registry import PROGRAMS
from colonnade_common.programs.select.spec import OPENS
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import WIDE
from common.programs.select.pooled import correlated, federation

QUICK = {"trees.rounds": 2, "trees.depth": 2, "splitnn.epochs": 3, "splitnn.head": [4]}
LINKS = [("server", "a"), ("server", "b"), ("a", "server"), ("b", "server"), ("server", "helper")]


def config():
    generator, x = correlated(0, 400, 6)
    return federation(x, (x[:, 2] / x[:, 2].std() + generator.normal(size=400) > 0).astype(int), (2, 2, 2), train=320)


def masked_bytes(run, receiver, sender):
    return b"".join(m.data for m in run.received(receiver, sender) if m.DESCRIPTOR.name in ("Masked", "Dealt"))


@pytest.fixture(scope="module", params=[*SPECS, "select"])
def twice(request, trial, tmp_path_factory):
    job = {"job.model": "linear", "select.alpha": 1} if request.param == "select" else {"job.model": request.param}
    folder = tmp_path_factory.mktemp(request.param)
    return [trial.run(config(), out=folder / name, settings=QUICK | job, record=True, report=False) for name in "xy"]


def test_one_seed_gives_the_same_scores_under_fresh_and_uniform_masks(twice):
    assert twice[0].predictions.equals(twice[1].predictions)
    for link in LINKS:
        first, second = (np.frombuffer(masked_bytes(run, *link), np.uint8) for run in twice)
        assert len(first) == len(second) > 100_000
        assert np.mean(first == second) == pytest.approx(1 / 256, rel=0.25)
        # Packed bits end in up to seven zeros, and so favour a few values slightly.
        assert chisquare(np.bincount(first, minlength=256)[1::2]).pvalue > 1e-9


def test_the_helper_receives_only_shapes_settings_and_decisions(twice):
    run = twice[0]
    assert {m.DESCRIPTOR.name for client in "ab" for m in run.received("helper", client)} <= {"Hello", "Limits", "Tags"}
    kinds = {"StartSession", "Tags", "Program", "Places", "Decision", "CloseSession"}
    for message in run.received("helper", "server"):
        assert message.DESCRIPTOR.name in kinds
        if message.DESCRIPTOR.name == "Program":
            assert json.loads(message.plan).keys() == type(PROGRAMS.validate_json(message.plan)).model_fields.keys()
        if message.DESCRIPTOR.name == "Decision":
            assert set(message.numbers) <= {0, 1, 2}  # bits, and counts of a party's two columns


def test_only_what_the_spec_declares_is_opened(twice):
    summary = twice[0].summary
    declared = {o.what: o for o in (*SPECS[summary["model"]].opens, *(OPENS if "selection" in summary else ()))}
    assert all(declared[entry["what"]].reaches(entry["to"]) for entry in summary["opened"])
    for party in "server", "a", "b":
        was_shown = any(twice[0].folder.glob(f".transcripts/{party}.from._engine.*"))
        witnessed = twice[0].received(party, "_engine") if was_shown else []
        counted = [entry["values"] for entry in summary["opened"] if entry["to"] in (party, "everyone")]
        assert sum(len(message.values) // 8 for message in witnessed) == sum(counted)
    # Nothing is as long as the training rows.
    assert max(entry["values"] for entry in summary["opened"]) == (96 if summary["model"] == "scorecard" else 80)


def test_all_other_data_parties_together_cannot_unmask_the_last_ones_columns(trial, tmp_path):
    job = config()
    run = trial.run(job, out=tmp_path, record=True, report=False)
    seeds = {party: next(m.seed for m in run.received(party, "helper") if hasattr(m, "seed")) for party in run.parties}
    assert load_part(tmp_path / "b", party="b").state["inputs"]["basis"].shape == (2, 2)
    blocks = (m.data for m in run.received("server", "b") if m.DESCRIPTOR.name == "Masked")
    table = np.frombuffer(next(block for block in blocks if len(block) == 400 * 2 * 8), WIDE).reshape(400, 2)
    plan = next(m.plan for m in run.received("b", "server") if m.DESCRIPTOR.name == "Program")

    def readable(party):
        """Try each seed in a party's stream. Return the greatest share of words that become as small as a cell."""
        stream = Masks(seeds[party]).bound_to(plan).words((4000,), WIDE)
        masks = (Masks(stream[start : start + 4].tobytes()).words((400, 2), WIDE) for start in range(3990))
        return max(np.mean(np.abs((table - mask).view(np.int64)) < 2**40) for mask in masks)

    # With b's own seed, which only it and the helper have, the attack works.
    assert readable("b") == 1 and max(map(readable, ["server", "a"])) < 0.01
