"""A client's side of boosted trees. Its thresholds stay here, and it sees neither gradients nor the rows of a node.

It learns which of its splits were chosen, each column's total gain, and how many nodes each level has.
The server learns its histograms, and the side of every row at each chosen split: assume that it has every row's bins.
With `bin_epsilon`, all that leaves about a row comes from one randomised copy of that row's bins.
"""

import hashlib

import numpy as np
import polars as pl

from colonnade_client.models import Trained
from colonnade_client.session import Session
from colonnade_common.config.parties import ClientSettings
from colonnade_common.data.partition import Partition
from colonnade_common.data.signals import Rows
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.models.trees.bins import SCORING_ROWS, Binned, Bins, Layout, Splits
from colonnade_common.models.trees.settings import MAX_BINS
from colonnade_common.privacy import randomised_response
from colonnade_common.ring.arithmetic import blocks
from colonnade_common.ring.operands import Indicators
from colonnade_common.storage.state import State
from colonnade_common.wire.link_pb2 import Tensor
from colonnade_common.wire.trees_pb2 import (
    BinLayout,
    BinRequest,
    ForestDone,
    HistogramRequest,
    RandomisedBins,
    RoundDone,
    SendBins,
    Sides,
    SidesRequest,
)


async def train(session: Session) -> Trained:
    link, epsilon = session.link, session.request.privacy.bin_epsilon
    features = session.features.map(np.asarray)
    most = (await link.receive(BinRequest)).bins
    if not 2 <= most <= MAX_BINS:
        raise link.violation(f"a request for {most} bins")
    bins = Bins.fit(features.train, most)
    layout = bins.layout
    await link.send(BinLayout(counts=pack(layout.counts), missing=pack(layout.missing), randomised=epsilon is not None))

    # A second draw would spend epsilon again, so the first is on disk before any of it leaves.
    if (drawn := session.checkpoints.restored("bins")) is None:
        drawn = {} if epsilon is None else _draw(layout, features.map(bins.assign), epsilon)
        await session.checkpoints.save("bins", drawn)

    await link.receive(SendBins)
    if epsilon is None:
        binned = np.vstack([bins.assign(features.train), bins.assign(features.validation)])
        done = await _answer_requests(session, layout, binned, training_rows=len(features.train))
    else:
        done = await _hand_over(session, drawn["training"])

    splits = _read_splits(link, layout, done.splits)
    gains = link.array(done.gains, np.float64, (len(layout.counts),))
    if (gains < 0).any():
        raise link.violation("a negative gain")
    column_gain = dict(zip(session.names, gains.tolist(), strict=True))
    summary: State = {"trees": {"splits": len(splits), "column_gain": column_gain}}
    if epsilon is not None:
        summary["privacy"] = {"bin_epsilon": epsilon, "row_epsilon": epsilon * int((layout.counts > 1).sum())}
    return Trained({"bins": bins.state(), "splits": splits, "randomised": drawn.get("scoring")}, summary)


async def score(state: State, features: Rows, link: Link, site: ClientSettings, ids: pl.Series) -> None:
    bins = Bins.from_state(state["bins"])
    binned = bins.assign(np.asarray(features))
    if randomised := state["randomised"]:
        drawn = randomised["held_out"].get(_digest(binned))
        binned = _randomise(bins.layout, binned, randomised["epsilon"]) if drawn is None else drawn
    for start in range(0, len(binned), SCORING_ROWS):
        await link.send(Sides(right=pack(bins.layout.sides(binned[start : start + SCORING_ROWS], state["splits"]))))


async def _answer_requests(session: Session, layout: Layout, binned: Binned, *, training_rows: int) -> ForestDone:
    link = session.link
    matrix = await session.products.offer(Indicators(binned[:training_rows], layout.counts)) if layout.slots else None
    while True:
        message = await session.next(HistogramRequest, SidesRequest, RoundDone, ForestDone, snapshot=dict)
        match message:
            case HistogramRequest():
                if matrix is None:
                    raise link.violation("a request for histograms of constant columns")
                await matrix.reveal_product(2 * message.nodes)
            case SidesRequest():
                # For every row, so that the server need not say which rows are in the node.
                for split in _read_splits(link, layout, message.splits):
                    await link.send(Sides(right=pack(layout.sides(binned, split[None]))))
            case ForestDone():
                return message


async def _hand_over(session: Session, randomised: Binned) -> ForestDone:
    for rows in blocks(*randomised.shape):
        await session.link.send(RandomisedBins(bins=pack(randomised[rows])))
    while True:
        message = await session.next(RoundDone, ForestDone, snapshot=dict)
        if isinstance(message, ForestDone):
            return message


def _draw(layout: Layout, binned: Partition[Binned], epsilon: float) -> State:
    """Randomise all of the job's rows. `score` may see the held-out ones more than once, and knows them by a digest."""
    drawn = binned.map(lambda part: _randomise(layout, part, epsilon))
    held_out = {_digest(binned.test): drawn.test, _digest(binned.validation): drawn.validation}
    return {
        "training": np.vstack([drawn.train, drawn.validation]),
        "scoring": {"epsilon": epsilon, "held_out": held_out},
    }


def _randomise(layout: Layout, binned: Binned, epsilon: float) -> Binned:
    randomised = np.empty_like(binned)
    for rows in blocks(*binned.shape):
        randomised[rows] = randomised_response(binned[rows], layout.counts, epsilon=epsilon)
    return randomised


def _digest(binned: Binned) -> str:
    return hashlib.sha256(binned.tobytes()).hexdigest()


def _read_splits(link: Link, layout: Layout, tensor: Tensor) -> Splits:
    splits = link.array(tensor, np.int32, (None, 3))
    if len(splits) > 2 * layout.slots or not layout.allows(splits):
        raise link.violation("a split that these bins do not have")
    return splits
