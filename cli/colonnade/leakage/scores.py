"""What the test rows' scores reveal of a client's columns. They are the job's result, so no protocol can hide them.

Further jobs are computed here on plain integers, which gives the very scores that sealed jobs would.
"""

import asyncio
from dataclasses import replace

import numpy as np

from colonnade.leakage.truth import Truth
from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.partition import Partition
from colonnade_common.models.plan import Plan
from colonnade_common.models.program import Context, Holding, Labels
from colonnade_common.models.stored import outlines
from colonnade_common.programs import evaluate as evaluation
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.ring import ceil_log2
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
        own[party] = Holding(Partition(*(inputs.apply(part, map(str, range(len(part)))) for part in parts)), inputs)
    plan = Plan.model_validate(
        {
            **test.part["model"]["plan"],
            "program": "fit",
            "train": len(rows),
            "validation": 0,
            "patience": None,
            "shares": {},
            "shown": [],
            "widths": {party: own[party].input_map.width for party in own},
            "seed": seed,
            "settings": settings.public(),
            "weight_bound": None,
            "label_epsilon": None,
        }
    )
    labels = train.labels[rows]
    if plan.task == "regression":
        labels = (labels - labels.mean()) / 2.0 ** ceil_log2(model.label_unit(labels - labels.mean()) or 1)
    taught = Partition(labels, labels[:0], labels[:0])
    context = Context(Plain(plan.parties, Disclosures(spec.opens)), plan, own, Labels(taught, taught, seed=seed))
    shares = (await model.fit(context)).shares
    scoring = plan.for_scoring(plan.test).model_copy(update={"shares": outlines(shares)})
    return np.asarray(await evaluation.score(replace(context, plan=scoring, shares=shares)))
