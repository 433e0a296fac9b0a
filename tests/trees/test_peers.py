"""Both sides of training over a real link on loopback, with one message spoiled on its way."""

import shutil
import tempfile
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from colonnade_client import session as client_session
from colonnade_client.models import trees as client_trees
from colonnade_common.config.federation import Federation
from colonnade_common.config.request import Request
from colonnade_common.data.partition import Partition
from colonnade_common.errors import ConfigError, PeerError
from colonnade_common.link.link import gather
from colonnade_common.link.tensors import pack, unpack
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.wire.products_pb2 import MaskedBlock, ShareBlock
from colonnade_common.wire.trees_pb2 import (
    BinLayout,
    BinRequest,
    ForestDone,
    HistogramRequest,
    RandomisedBins,
    RoundDone,
    Sides,
    SidesRequest,
)
from colonnade_server import products as server_products
from colonnade_server import session as server_session
from colonnade_server.models import Scoring
from colonnade_server.models import trees as server_trees
from products.conftest import parties  # noqa: F401

ROWS = 200
COLUMNS = np.random.default_rng(0).normal(size=(ROWS, 2))


def partition(train):
    return Partition(train, train[:0], train[:10])


def session(kind, **needed):
    return kind(**dict.fromkeys(field.name for field in fields(kind)) | needed)


@pytest.fixture
def converse(parties, tmp_path):  # noqa: F811
    """Train and score with the client "a", sending `spoil(message)` in place of each message."""

    def run(spoil=lambda message: message, *, epsilon=None, columns=COLUMNS, **trees):
        async def scenario(everyone):
            near, far = everyone.links["a"], everyone.client_links["a"]
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
            for link in (near, far):
                link.send = lambda message, send=link.send: send(spoil(message))
            server = session(
                server_session.Session,
                config=Federation(trees={"rounds": 2, "depth": 2} | trees),
                seed=0,
                clients=[server_session.Client("a", near, columns.shape[1], None)],
                products=everyone.server,
                task="regression",
                labels=partition(COLUMNS.sum(axis=1, keepdims=True)),
                features=partition(COLUMNS[:, :0]),
                names=[],
                checkpoints=server_session.Checkpoints(CheckpointStore(folder / "server"), every=60),
            )
            client = session(
                client_session.Session,
                request=Request(kind="train", model="trees", privacy={"bin_epsilon": epsilon}),
                link=far,
                products=everyone.clients["a"],
                features=partition(columns),
                preparation=SimpleNamespace(names=list(map(str, range(columns.shape[1])))),
                checkpoints=client_session.Checkpoints(CheckpointStore(folder / "a"), far, {}),
            )
            ours, theirs = await gather([server_trees.train(server), client_trees.train(client)])
            await client_trees.score(theirs.state, client.features.test, far, None, None)
            await server_trees.score(ours.state, Scoring(server.features.test, {"a": near}, {}, "cpu", ablate=False))
            return ours

        return parties(scenario)

    run.received = parties.received
    return run


def changing(kind, field, change):
    def spoil(message):
        if isinstance(message, kind):
            value = getattr(message, field)
            if isinstance(value, int):
                setattr(message, field, change(value))
            else:
                value.CopyFrom(pack(change(unpack(value))))
        return message

    return spoil


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (changing(BinRequest, "bins", lambda _: 256), "server .* 256 bins"),
        (changing(BinRequest, "bins", lambda _: 0), "server .* 0 bins"),
        (changing(HistogramRequest, "nodes", lambda _: 0), "server .* 0 vectors"),
        (changing(HistogramRequest, "nodes", lambda _: 2**31), "server .* vectors"),
        (changing(SidesRequest, "splits", lambda splits: splits + 2), "server .* a split that"),
        (changing(SidesRequest, "splits", lambda splits: splits.repeat(999, axis=0)), "server .* a split that"),
        (changing(ForestDone, "splits", lambda splits: -splits), "server .* a split that"),
        (changing(ForestDone, "gains", lambda gains: -gains), "server .* a negative gain"),
        (changing(ForestDone, "gains", lambda gains: gains[1:]), "server .* shape"),
        (changing(BinLayout, "counts", lambda counts: counts + 1), "a broke .* number of bins"),
        (changing(BinLayout, "counts", lambda counts: counts * 0), "a broke .* number of bins"),
        (changing(BinLayout, "missing", lambda missing: missing[1:]), "a broke .* shape"),
        (changing(ShareBlock, "values", np.zeros_like), "a's histograms do not fit"),
        (changing(Sides, "right", np.logical_not), "a's histograms do not fit"),
        (changing(Sides, "right", lambda right: right[:, 1:]), "a broke .* shape"),
        (changing(Sides, "right", lambda right: right[:1]), "a broke .* shape"),  # alters only those of scoring
    ],
)
def test_a_spoiled_message_stops_the_job_and_names_its_sender(converse, spoil, words):
    with pytest.raises(PeerError, match=words):
        converse(spoil)


def test_a_randomised_bin_must_be_one_that_its_column_has(converse):
    with pytest.raises(PeerError, match="a bin that its column does not have"):
        converse(changing(RandomisedBins, "bins", lambda bins: bins + 1), epsilon=1)


@pytest.mark.parametrize("question", [HistogramRequest(nodes=1), SidesRequest(splits=pack(np.int32([[0, 1, 0]])))])
def test_a_client_that_randomises_answers_no_question_about_its_true_bins(converse, question):
    with pytest.raises(PeerError, match=f"'{type(question).__name__}' where RoundDone"):
        converse(lambda message: question if isinstance(message, RoundDone) else message, epsilon=1)


def test_a_matrix_on_disk_gives_the_same_trees(converse, monkeypatch):
    in_memory = converse()
    monkeypatch.setattr(server_products, "MEMORY_BYTES", 0)
    on_disk = converse()
    assert on_disk.curve == in_memory.curve
    assert (in_memory.summary["plan"]["disk_bytes"], on_disk.summary["plan"]["disk_bytes"]) == (0, 8 * ROWS * 2 * 31)


def test_a_disk_that_is_too_small_is_refused_before_any_bin_is_sent(converse, monkeypatch):
    monkeypatch.setattr(server_products, "MEMORY_BYTES", 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ConfigError, match=r"GB free\. Free some space .* lower bins under \[trees\]"):
        converse()
    assert not any(isinstance(message, MaskedBlock) for message in converse.received("server", "a"))


def test_histograms_too_large_for_memory_are_refused(converse):
    with pytest.raises(ConfigError, match="Lower depth or bins"):
        converse(columns=COLUMNS.repeat(150, axis=1), depth=12)


def test_the_plan_is_announced_and_bounds_what_is_sent(converse, caplog):
    caplog.set_level("INFO")
    plan = converse(rounds=16).summary["plan"]
    assert "will send 0.1 MB of bins once" in caplog.text
    links = [("server", "a"), ("a", "server"), ("server", "helper")]
    sent = sum(message.ByteSize() for link in links for message in converse.received(*link))
    assert sent == pytest.approx(plan["bins_bytes"] + 16 * plan["tree_bytes"], rel=0.03)
