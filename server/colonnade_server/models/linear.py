"""The server's side of a linear model: logistic, multinomial or least squares, with an L2 penalty.

Residuals leave only under fresh masks. The server learns each client's scores, never its coefficients.
"""

import logging
from dataclasses import asdict

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.errors import PolicyError
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.progress import progress
from colonnade_common.ring import Fixed
from colonnade_common.ring.arithmetic import blocks
from colonnade_common.statistics.block import Predictor, fractional_bits
from colonnade_common.storage.state import State
from colonnade_common.wire.linear_pb2 import LinearFinish, LinearPlan, LinearSlope, LinearStep, PartialScores
from colonnade_server.models import Scores, Scoring, Trained
from colonnade_server.products import MaskedMatrix
from colonnade_server.session import Session
from colonnade_server.statistics.descent import Descent, Plan

log = logging.getLogger(__name__)

_ROWS_PER_COLUMN = 10  # with fewer, a client can solve its gradient for the labels
_STEPS_A_DEAL = 8  # the helper deals for this many iterations at a time


async def train(session: Session) -> Trained:
    settings, task, features = session.config.linear, session.task, session.features
    labels = session.labels.map(lambda part: part.astype(np.float64))
    _check_exposure(session)
    columns = [features.train.shape[1], *(client.columns for client in session.clients)]
    plan = Plan.make(task, labels.train, columns=columns, l2=settings.l2)
    await gather(link.send(LinearPlan(**asdict(plan))) for link in session.links)
    if saved := session.checkpoints.restored("train"):
        descent = Descent.from_state(task, features, labels, settings, saved)
    else:
        descent = Descent.start(task, features, labels, settings, plan)
    rows, batch = len(labels.train), _STEPS_A_DEAL * plan.outputs
    matrices = await gather(
        session.products.receive(client.name, client.link, rows=rows, columns=client.columns, batch=batch)
        for client in session.clients
    )

    async def ask(matrix: MaskedMatrix, weights: Floats, residuals: Fixed) -> tuple[Floats, Floats]:
        link = matrix.link
        matrix.prepare(3 * plan.outputs)  # ahead, so that no iteration waits for the helper
        await link.send(LinearStep(weights=pack(weights)))
        await matrix.reveal_product(residuals)
        products = link.array((await link.receive(LinearSlope)).products, np.float64, (2, 4, len(weights)))
        scores = [await _receive_scores(link, len(part), plan.outputs) for part in (labels.train, labels.validation)]
        return products, np.vstack(scores)

    with progress("iteration", settings.max_iterations) as report:
        while not descent.finished:
            step = descent.advance()
            residuals = Fixed(step.residuals / plan.residual_scale, fractional_bits(rows))
            descent.record(step, await gather(ask(matrix, step.weights, residuals) for matrix in matrices))
            report(len(descent.curve), f"loss {descent.curve[-1]['train_loss']:.4g}")
            await session.checkpoint(descent.state)
    await gather(link.send(LinearFinish()) for link in session.links)
    await gather(matrix.release() for matrix in matrices)

    if not descent.converged:
        log.warning(
            "The %s stopped short of its optimum after %d iterations. Raise max_iterations or l2 under [linear].",
            "linear model" if session.clients else "server's own linear model",
            settings.max_iterations,
        )
    offset = descent.offset
    summary = {
        "iterations": len(descent.curve),
        "converged": descent.converged,
        "intercept": offset.item() if plan.outputs == 1 else offset.tolist(),
        "coefficients": descent.own.named_coefficients(session.names),
    }
    return Trained({"own": descent.own.predictor().state(), "intercept": offset}, descent.curve, summary)


async def score(state: State, rows: Scoring) -> Scores:
    margins = Predictor.from_state(state["own"]).scores(rows.features) + state["intercept"]
    parts = await gather(_receive_scores(link, *margins.shape) for link in rows.links.values())
    margins = sum(parts, margins)
    # A client's scores average 0 over the training rows.
    without = {name: margins - part for name, part in zip(rows.links, parts, strict=True)} if rows.ablate else {}
    return Scores(margins, without)


async def _receive_scores(link: Link, rows: int, outputs: int) -> Floats:
    scores = np.empty((rows, outputs))
    for part in blocks(rows, outputs):
        scores[part] = link.array((await link.receive(PartialScores)).scores, np.float64, scores[part].shape)
    return scores


def _check_exposure(session: Session) -> None:
    """Refuse a client that is wide enough to read the labels from its gradient, and warn of one that may be."""
    if session.config.linear.accept_label_exposure:
        return
    labels, most = session.labels.train, len(session.labels.train) // _ROWS_PER_COLUMN
    if wide := [f"{client.name} has {client.columns:,}" for client in session.clients if client.columns > most]:
        raise PolicyError(
            f"a client with more than {most:,} columns, a tenth of the {len(labels):,} training rows, can work out "
            f"the labels from its gradient, and {' and '.join(wide)}. Use fewer columns (keep under [select], or "
            "the client's prepare), or accept the risk with linear.accept_label_exposure = true. "
            "Setting label_epsilon under [privacy] then bounds what it can learn.",
            public="refuses a linear model on so many columns; its own log has the cause.",
        )
    if session.task != "regression":
        sizes = np.concatenate([(labels > 0.5).sum(axis=0), (labels <= 0.5).sum(axis=0)])
        rarest = int(sizes[sizes > 0].min())
        if exposed := [client.name for client in session.clients if client.columns >= rarest]:
            log.warning(
                "The rarest class has only %d training rows, which the gradient may reveal to %s. "
                "Use fewer columns there, or set linear.accept_label_exposure = true to silence this.",
                rarest,
                " and ".join(exposed),
            )
