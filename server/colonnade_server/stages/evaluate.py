"""How the trained model does, and what the server would have reached alone."""

from dataclasses import dataclass, replace

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.privacy import LabelPrivacy
from colonnade_common.data.partition import Partition
from colonnade_common.storage.state import State
from colonnade_server.losses import probabilities
from colonnade_server.metrics import Metrics, measure
from colonnade_server.models import Scores, Scoring, load_model
from colonnade_server.session import Checkpoints, Session


@dataclass(frozen=True)
class Evaluation:
    scores: Floats  # of the test rows
    test: Metrics
    validation: Metrics | None
    without: dict[str, Metrics]


async def evaluate(session: Session, state: State, labels: Partition[Floats]) -> Evaluation:
    """Score held-out rows as a scoring job would. `labels` are the true ones."""

    def metrics(part: str, margins: Floats) -> Metrics:
        return measure(session.task, getattr(labels, part), probabilities(session.task, margins))

    validation = None
    if len(labels.validation):
        validation = metrics("validation", (await _score(session, state, "validation")).margins)
    scores = await _score(session, state, "test")
    without = {name: metrics("test", margins) for name, margins in scores.without.items()}
    return Evaluation(probabilities(session.task, scores.margins), metrics("test", scores.margins), validation, without)


async def baseline(
    session: Session, features: Partition[Floats], names: list[str], labels: Partition[Floats]
) -> Metrics:
    """Return the test metrics of the same model on the server's columns alone, or without any, of the average label."""
    if not names:
        return measure(session.task, labels.test, np.broadcast_to(labels.train.mean(axis=0), labels.test.shape))
    alone = replace(
        session,
        # Alone, the server has nobody to hide its labels from.
        config=session.config.model_copy(update={"privacy": LabelPrivacy()}),
        clients=[],
        labels=labels,
        features=features,
        names=names,
        checkpoints=Checkpoints(None, every=0),
    )
    trained = await load_model(session.config.job.model).train(alone)
    margins = (await _score(alone, trained.state, "test")).margins
    return measure(session.task, labels.test, probabilities(session.task, margins))


async def _score(session: Session, state: State, part: str) -> Scores:
    rows = Scoring(
        features=getattr(session.features, part),
        links={client.name: client.link for client in session.clients},
        supplied={client.name: getattr(client.rows, part) for client in session.clients},
        device=session.config.server.device,
        ablate=part == "test" and bool(session.clients),
    )
    return await load_model(session.config.job.model).score(state, rows)
