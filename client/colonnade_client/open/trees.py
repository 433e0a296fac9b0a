"""Trees on randomised bins. All that leaves about a row comes from one randomised copy of that row's bins."""

import math
from functools import partial

import numpy as np

from colonnade_client.attempt import Attempt
from colonnade_client.stages.division import Division
from colonnade_client.stages.sealed import key_to_publish, own_holding
from colonnade_client.training import Trained, Training
from colonnade_common.config.links import SERVER
from colonnade_common.data.signals import Rows
from colonnade_common.errors import PolicyError
from colonnade_common.jobs.request import Request
from colonnade_common.link.tensors import pack
from colonnade_common.models.trees.bins import sent_blocks
from colonnade_common.models.trees.inputs import Candidates
from colonnade_common.models.trees.model import client_summary
from colonnade_common.models.trees.spec import COLUMN_GAINS
from colonnade_common.open.trees import BINS
from colonnade_common.storage.state import State
from colonnade_common.wire.trees_pb2 import BinLayout, ColumnGains, RandomisedBins, Sides


async def train(training: Training) -> Trained:
    attempt, link, own = training.attempt, training.attempt.link, await own_holding(training)
    inputs, binned = _randomising(own.input_map), np.vstack(list(own.inputs))
    attempt.entry.disclosures.record(BINS, to=SERVER, values=binned.size)
    if key := key_to_publish(training, own):
        attempt.record_published(what=[COLUMN_GAINS.what])
    layout = inputs.bins.layout
    await link.send(BinLayout(counts=pack(layout.counts), missing=pack(layout.missing), key=key))
    for rows in sent_blocks(*binned.shape):
        await link.send(RandomisedBins(bins=pack(binned[rows])))
    await attempt.enter("evaluate")
    answer, gains = await link.receive(ColumnGains, seconds=math.inf), None
    if answer.HasField("gains"):
        gains = dict(zip(own.names, link.array(answer.gains, np.float64, (len(own.names),)).tolist(), strict=True))
        attempt.entry.disclosures.record(COLUMN_GAINS, to=attempt.site.name, values=len(gains))
    # The server has the whole model, so this client's shares are zero.
    state = {"inputs": inputs.state(), "model": {"plan": None, "shares": None}}
    return Trained(state, client_summary(inputs, {"column_gain": gains}))


async def score(attempt: Attempt, request: Request, state: State, division: Division, features: Rows) -> None:
    inputs = _randomising(Candidates.from_state(state["inputs"]))
    binned = await attempt.compute(partial(inputs.apply, np.asarray(features), division.ids.test))
    attempt.entry.disclosures.record(BINS, to=SERVER, values=binned.size)
    for rows in sent_blocks(len(binned), inputs.width):
        await attempt.link.send(Sides(left=pack(inputs.goes_left(binned[rows]))))


def _randomising(inputs: Candidates) -> Candidates:
    if inputs.epsilon is None:
        raise PolicyError("sends no exact bins. Enable a helper, so that the job is computed on shares.")
    return inputs
