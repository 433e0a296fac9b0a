"""A finished job's model, put together from its parts, and the same program run again on plain integers."""

import asyncio
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from colonnade.leakage.truth import read_truth
from colonnade.trial.inputs import resolve
from colonnade_common.alignment.ids import padded_size
from colonnade_common.data.partition import Partition
from colonnade_common.federation.loading import read_document
from colonnade_common.models.context import Holding, Labels
from colonnade_common.models.parts import load_part
from colonnade_common.models.stored import words_of
from colonnade_common.programs.fit import Fit
from colonnade_common.seeds import derive
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.roles import Plain


def parts_of(run):
    return {party: load_part(run.folder / party, party=party).state for party in run.parties}


def joined_model(run):
    """Return the model's words: the sum, or for bits the XOR, of every party's shares."""
    shares = [part["model"]["shares"] for part in parts_of(run).values()]
    return {
        name: reduce(np.bitwise_xor if words.dtype == np.uint8 else np.add, (own[name] for own in shares))
        for name, words in shares[0].items()
    }


def plain_model(run, config, settings=None):
    """Return the words that the job's program gives in one process, with no masks. It had no validation rows."""
    with TemporaryDirectory() as scratch:
        federation = resolve(config, settings, Path(scratch))
        train, _ = read_truth(federation, run, scratch=Path(scratch))
    model, parts, own, tables = federation.spec.load(), parts_of(run), {}, {}
    for party, features in {"server": train.features, **{c.name: c.features for c in train.clients}}.items():
        inputs = model.load_inputs(parts[party]["inputs"])
        rows = inputs.apply(features, [])
        if party != "server":  # of its joined table, only the training rows matter
            tables[party] = {"rows": padded_size(run.parties[party]["rows"]["table"])}
            tables[party] |= dict(zip(("ranked", "slots"), getattr(inputs, "ranks", (0, 0)), strict=True))
            rows = np.pad(rows, ((0, tables[party]["rows"] - len(rows)), (0, 0)))
        own[party] = Holding(inputs, Partition(rows, rows[:0], rows[:0]))
    saved = parts["server"]["model"]
    plan = Fit.following(saved["plan"], shares={}, tables=tables, seed=derive(seed := _seed(run), "order"))
    coding = plan.task.coding(train.labels, train.labels, model.ROW_ROOM)
    true = Partition(train.labels, train.labels[:0], train.labels[:0])
    labels = Labels(true.map(lambda part: plan.task.coded(part, coding)), true, coding, seed=seed)
    places = dict.fromkeys(tables, np.arange(plan.train))
    return words_of(
        asyncio.run(plan.run(Plain(plan.parties, Disclosures(plan.openings)), own, labels, places=places)).shares
    )


def _seed(run):
    return read_document(run.folder / "server" / "config.toml")["job"]["seed"]


def assert_equals_the_plain_program(run, config, settings=None):
    found, expected = joined_model(run), plain_model(run, config, settings)
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name])
