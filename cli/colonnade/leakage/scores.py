"""What the test rows' scores reveal of a client's columns. They are the job's result, so no protocol can hide them.

Further jobs are computed here on plain integers, which gives the very scores that sealed jobs would.
"""

import asyncio

import numpy as np

from colonnade.leakage.truth import Truth
from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.partition import Partition
from colonnade_common.models.context import Holding, Labels
from colonnade_common.models.stored import outlines, words_of
from colonnade_common.programs.fit import Fit
from colonnade_common.programs.score import Score, Scored
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.roles import Plain

JOBS = 10
_MOST_ROWS = 4000  # for each further job to train on


def further_margins(truth: Truth, train: Truth) -> list[Floats]:
    """Return the margins of `truth`'s rows under the model trained again, each time on a random half of `train`."""
    return [asyncio.run(_margins(truth, train, seed)) for seed in range(1, JOBS)]


async def _margins(test: Truth, train: Truth, seed: int) -> Floats:
    spec, settings, model = test.config.spec, test.config.model_settings, test.config.spec.load()
    rows = np.random.default_rng(seed).permutation(len(train.labels))[: min(len(train.labels) // 2, _MOST_ROWS)]
    tables = {SERVER: (train.features, test.features, ColumnPrivacy())}
    for learnt, held_out in zip(train.clients, test.clients, strict=True):
        tables[learnt.name] = learnt.spread(), held_out.spread(), learnt.privacy
    own = {}
    for party, (features, scored, privacy) in tables.items():
        inputs = model.fit_inputs(settings, features[rows], at_server=party == SERVER, privacy=privacy)
        parts = Partition(features[rows], features[:0], scored)
        own[party] = Holding(inputs, Partition(*(inputs.apply(part, map(str, range(len(part)))) for part in parts)))
    task, labels = test.task, train.labels[rows]
    coding = task.coding(labels, labels, model.ROW_ROOM)
    plan = Fit.following(
        test.part["model"]["plan"],
        train=len(rows),
        validation=0,
        shares={},
        widths={party: own[party].input_map.width for party in own},
        seed=seed,
        settings=settings.public(),
        loss_power=coding.loss_power,
    )
    true = Partition(labels, labels[:0], labels[:0])
    engine, taught = Plain(plan.parties, Disclosures(spec.opens)), true.map(lambda part: task.coded(part, coding))
    shares = (await plan.run(engine, own, Labels(taught, true, coding, seed=seed))).shares
    scoring = Score.following(plan.model_dump(), shares=outlines(shares), test=len(test.labels))
    scored_rows = {party: Scored(holding.input_map, holding.inputs.test) for party, holding in own.items()}
    return np.asarray(await scoring.run(engine, scored_rows, words=words_of(shares)))
