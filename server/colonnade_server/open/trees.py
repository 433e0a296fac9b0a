"""Trees on randomised bins. The server gets every client's, and runs the sealed program on plain integers."""

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.encoders import MAX_WIDTH
from colonnade_common.config.links import SERVER
from colonnade_common.data.partition import Partition
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.context import Holding
from colonnade_common.models.trees.bins import Bins, Layout, sent_blocks
from colonnade_common.models.trees.inputs import Candidates
from colonnade_common.models.trees.spec import COLUMN_GAINS
from colonnade_common.open.trees import BINS
from colonnade_common.programs.score import Scored
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Width
from colonnade_common.wire.trees_pb2 import BinLayout, ColumnGains, RandomisedBins, Sides
from colonnade_server.stages import sealed
from colonnade_server.training import Scoring, Trained, Training


async def train(training: Training) -> Trained:
    own, links = await sealed.own_holding(training), training.links
    sent = dict(zip(links, await gather(_receive_bins(training, link) for link in links.values()), strict=True))
    held = {name: holding for name, (holding, _) in sent.items()}
    widths = {
        name: Width(columns=len(own.names), width=own.input_map.width, key=key) for name, (own, key) in sent.items()
    }
    planned = sealed.Planned.of(training, {SERVER: own, **held}, widths)
    trained = await planned.evaluated(fit := await planned.fit(), training.threshold)
    for name, link in links.items():
        assert training.attempt is not None
        disclosures, gains = training.attempt.tally.disclosures, fit.summaries[name]["column_gain"]
        disclosures.record(BINS, to=SERVER, values=sum(part.size for part in held[name].inputs))
        disclosures.record(COLUMN_GAINS, to=name, values=len(gains or ()))
        await link.send(ColumnGains(gains=gains and pack(np.array(list(gains.values())))))
    return trained


async def _receive_bins(training: Training, link: Link) -> tuple[Holding, str]:
    answer, most = await link.receive(BinLayout), training.config.trees.bins
    counts = link.array(answer.counts, np.int32, (None,))
    missing = link.array(answer.missing, np.bool_, counts.shape)
    widest = max(training.columns[link.peer], MAX_WIDTH)  # the codes of a short signal can outnumber its samples
    if not 0 < len(counts) <= widest or ((counts < 1 + missing) | (counts > most + missing)).any():
        raise link.violation("impossible counts of bins")
    sizes = [len(part) for part in training.division.labels]
    binned = np.empty((sum(sizes), len(counts)), np.uint8)
    for rows in sent_blocks(*binned.shape):
        binned[rows] = link.array((await link.receive(RandomisedBins)).bins, np.uint8, binned[rows].shape)
    if (binned >= counts).any():
        raise link.violation("a bin that its column does not have")
    layout, medians = Layout(counts, missing), np.median(binned[: sizes[0]], axis=0).astype(np.int32)
    candidates = Candidates(Bins(layout, [], medians, medians), layout.splits())
    parts = Partition(*np.split(binned, np.cumsum(sizes[:2])))
    return Holding(candidates, parts, list(map(str, range(len(counts))))), answer.key


class _SentSides:
    """The map of inputs that already say whether each row goes left."""

    def goes_left(self, sides: Mask) -> Mask:
        return sides


async def score(state: State, rows: Scoring) -> Floats:
    async def receive(link: Link) -> Scored:
        sides = np.empty((len(rows.features), state["model"]["plan"]["widths"][link.peer]), np.bool_)
        for block in sent_blocks(*sides.shape):
            sides[block] = link.array((await link.receive(Sides)).left, np.bool_, sides[block].shape)
        return Scored(_SentSides(), sides)

    links = rows.attempt.links if rows.attempt else {}
    return await sealed.score_with(
        state, rows, dict(zip(links, await gather(map(receive, links.values())), strict=True))
    )
