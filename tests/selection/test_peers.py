"""Each side of selection and of linear models against a scripted peer, over a real link on loopback."""

import asyncio
import os
from contextlib import AsyncExitStack
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from colonnade_client import selection as client_selection
from colonnade_client.models import linear as client_linear
from colonnade_client.products import Products
from colonnade_client.site.ledger import Ledger
from colonnade_common.config.federation import Federation
from colonnade_common.config.network import NetworkSettings
from colonnade_common.config.parties import ClientSettings
from colonnade_common.data.partition import Partition
from colonnade_common.errors import PeerError, PolicyError
from colonnade_common.link.tensors import pack
from colonnade_common.wire.linear_pb2 import LinearPlan, PartialScores
from colonnade_common.wire.products_pb2 import MaskedBlock
from colonnade_common.wire.selection_pb2 import Candidates, Eliminate, Kept, Screen, Survivors, SurvivorTags
from colonnade_server import selection as server_selection
from colonnade_server.models import linear as server_linear
from products.conftest import connect

ROWS = 100  # the default limit is then five questions
COLUMNS = Partition(*[np.random.default_rng(0).normal(size=(ROWS, 2))] * 3)
PLAN = {"outputs": 1, "l2": 1, "residual_scale": 1, "memory": 5, "curvature": 0.1}


def against(script, side):
    """Send `script`, and run `side(link)` at the other end."""

    async def main():
        async with AsyncExitStack() as stack:
            ours, theirs = await connect(stack, NetworkSettings(reply_seconds=5), listener="one", dialler="other")
            for message in script:
                await theirs.send(message)
            return await side(ours)

    return asyncio.run(main())


def client(link, folder):
    return SimpleNamespace(
        job="job",
        link=link,
        site=ClientSettings(),
        ids=Partition(*[pl.Series(map(str, range(ROWS)))] * 3),
        features=COLUMNS,
        preparation=None,
        ledger=Ledger(folder / "ledger.jsonl"),
        products=Products(link, os.urandom(32)),
    )


def tags(count):
    return [os.urandom(16) for _ in range(count)]


def vectors(count):
    return MaskedBlock(values=pack(np.zeros((count, ROWS), np.uint64)))


def until_consent(others):
    screen = Screen(tags=tags(1), classes=True)
    return [screen, vectors(1), Survivors(passed=pack(np.ones(2, bool))), SurvivorTags(tags=tags(others))]


@pytest.mark.parametrize(
    ("script", "error", "words"),
    [
        ([Screen(tags=tags(99), classes=True)], PolicyError, "99 equations"),
        ([Screen(tags=[b"short"])], PeerError, "tags of the wrong"),
        ([Screen(tags=tags(1)), vectors(99)], PeerError, "shape"),
        ([Screen(tags=tags(1)), vectors(1), Kept(kept=pack(np.ones(3, bool)))], PeerError, "shape"),
        ([*until_consent(99), Eliminate(server_columns=99), vectors(99)], PeerError, "where Kept was due"),
        ([*until_consent(1), Eliminate(server_columns=99), vectors(99)], PeerError, "other products"),
        ([*until_consent(1), Eliminate(server_columns=1, partners=[{"columns": 99}])], PeerError, "other products"),
    ],
)
def test_a_client_keeps_to_its_limit_whatever_the_server_asks(tmp_path, script, error, words):
    with pytest.raises(error, match=words):
        against(script, lambda link: client_selection.select(client(link, tmp_path)))
    assert sum(entry["new"] for entry in Ledger(tmp_path / "ledger.jsonl").entries("disclosure")) <= 1


def test_a_question_is_in_the_ledger_before_it_is_answered(tmp_path):
    with pytest.raises(PeerError, match="shape"):
        script = [*until_consent(2), Eliminate(server_columns=2), vectors(3)]
        against(script, lambda link: client_selection.select(client(link, tmp_path)))
    assert [entry["total"] for entry in Ledger(tmp_path / "ledger.jsonl").entries("disclosure")] == [1, 5]


@pytest.mark.parametrize("fault", [{"outputs": 0}, {"memory": 10**6}, {"l2": np.nan}, {"residual_scale": np.inf}])
def test_a_client_refuses_an_impossible_linear_plan(tmp_path, fault):
    with pytest.raises(PeerError, match="impossible plan"):
        against([LinearPlan(**PLAN | fault)], lambda link: client_linear.train(client(link, tmp_path)))


def test_the_server_refuses_more_candidates_than_columns(tmp_path):
    def select(link):
        lab = SimpleNamespace(name="lab", link=link, columns=2)
        job = {"config": Federation(), "task": "regression", "lasting": tmp_path}
        labels = COLUMNS.map(lambda part: part[:, :1])
        return server_selection.select(
            SimpleNamespace(**job, labels=labels, features=COLUMNS, clients=[lab], links=[link])
        )

    with pytest.raises(PeerError, match="more candidates"):
        against([Candidates(count=3)], select)


@pytest.mark.parametrize("scores", [np.full((ROWS, 1), np.nan), np.zeros((ROWS, 2)), np.zeros((ROWS, 1), np.int64)])
def test_the_server_refuses_scores_that_do_not_fit(scores):
    state = {"own": {"mean": np.zeros(2), "coefficients": np.ones((2, 1))}, "intercept": np.zeros(1)}
    with pytest.raises(PeerError, match="broke the protocol"):
        against(
            [PartialScores(scores=pack(scores))],
            lambda link: server_linear.score(state, SimpleNamespace(features=COLUMNS.test, links={"lab": link})),
        )
