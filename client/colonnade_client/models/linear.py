"""A client's side of a linear model. It learns its own gradient and keeps its own coefficients.

The server gets scores: for each row, a weighted sum of this client's columns.
"""

import asyncio
import math

import numpy as np
import polars as pl

from colonnade_client.models import Trained
from colonnade_client.session import Session
from colonnade_common.arrays import Floats
from colonnade_common.config.parties import ClientSettings
from colonnade_common.data.signals import Rows
from colonnade_common.errors import PolicyError
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.ring import Fixed, decode
from colonnade_common.ring.arithmetic import blocks
from colonnade_common.statistics.block import GRADIENT, Block, Predictor, affordable_memory, fractional_bits
from colonnade_common.statistics.columns import Scaled
from colonnade_common.storage.state import State
from colonnade_common.wire.linear_pb2 import LinearFinish, LinearPlan, LinearSlope, LinearStep, PartialScores


async def train(session: Session) -> Trained:
    link, features = session.link, session.features.map(np.asarray)
    plan = await link.receive(LinearPlan)
    _check_plan(plan, link, columns=features.train.shape[1])
    _check_width(plan.outputs, session.site)
    if saved := session.checkpoints.restored("train"):
        block = Block.from_state(saved)
    else:
        block = await asyncio.to_thread(
            Block.start,
            features.train,
            outputs=plan.outputs,
            l2=plan.l2,
            curvature=plan.curvature,
            memory=plan.memory,
            whiten=plan.whiten,
        )
    bits = fractional_bits(len(features.train))
    matrix = await session.products.offer(await asyncio.to_thread(Fixed, Scaled(features.train, block.scaling), bits))

    while isinstance(step := await session.next(LinearStep, LinearFinish, snapshot=block.state), LinearStep):
        weights = link.array(step.weights, np.float64, (len(block.vectors),))
        gradient = decode(await matrix.learn_product(plan.outputs), 2 * bits) * plan.residual_scale
        await link.send(LinearSlope(products=pack(block.update(weights, gradient))))
        await _send_scores(link, block.predictor(GRADIENT), features.train)
        await _send_scores(link, block.predictor(GRADIENT), features.validation)
    return Trained(block.predictor().state(), {"linear": {"coefficients": block.named_coefficients(session.names)}})


async def score(state: State, features: Rows, link: Link, site: ClientSettings, ids: pl.Series) -> None:
    predictor = Predictor.from_state(state)
    _check_width(predictor.coefficients.shape[1], site)
    await _send_scores(link, predictor, np.asarray(features))


async def _send_scores(link: Link, predictor: Predictor, features: Floats) -> None:
    for rows in blocks(len(features), predictor.coefficients.shape[1]):
        await link.send(PartialScores(scores=pack(predictor.scores(features[rows]))))


def _check_plan(plan: LinearPlan, link: Link, *, columns: int) -> None:
    if not (
        plan.outputs > 0
        and 0 < plan.memory <= affordable_memory(columns * plan.outputs)
        and 0 <= plan.l2 < math.inf
        and 0 < plan.curvature <= 1
        and 0 < plan.residual_scale < math.inf
    ):
        raise link.violation("an impossible plan for a linear model")


def _check_width(outputs: int, site: ClientSettings) -> None:
    if outputs > site.policy.max_width:
        raise PolicyError(
            f"this linear model needs {outputs:,} scores a row, and the site's max_width is {site.policy.max_width}. "
            "Use fewer classes, or ask the site to raise max_width in its policy."
        )
