"""No table of an ordinary shape outgrows the ring. Bounds follow from the plan alone, so no data is needed."""

import asyncio
import secrets

import numpy as np
import pytest

from colonnade_common.models import SPECS
from colonnade_common.models.stored import outlines
from colonnade_common.programs.evaluate import Evaluate
from colonnade_common.programs.fit import Fit
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.roles import Dealer
from colonnade_common.shares.transfer import Outbox

pytestmark = pytest.mark.slow

SHORT = {"linear": {}, "trees": {"rounds": 2, "depth": 2}, "splitnn": {"epochs": 1, "batch_size": 2048}}


class Idle(Dealer):
    """A dealer that deals nothing, and hears "no" once and then "yes"."""

    decisions = 0

    def random(self, shape, form):
        return np.broadcast_to(form.ring.type(0), shape)

    async def deal(self, value, shape, form):
        return self.random(shape, form)

    async def _tell_dealer(self, numbers, *, count, most):
        self.decisions += 1
        return np.full(count, int(self.decisions > 1))


@pytest.mark.parametrize("weight_bound", [None, 256])
@pytest.mark.parametrize("rows", [61, 4_099, 100_003, 400_001])
@pytest.mark.parametrize(
    ("task", "outputs"),
    [("binary", 1), ("poisson", 1), ("multiclass", 3), ("multilabel", 2), ("regression", 1), ("tweedie", 1)],
)
@pytest.mark.parametrize("model", SHORT)
def test_a_fit_and_its_evaluation_stay_within_the_ring(model, task, outputs, rows, weight_bound):
    assert_stays_within_the_ring(model, task, outputs, rows, weight_bound)


@pytest.mark.parametrize("value", [0, 100, 1e5, 1e6])
@pytest.mark.parametrize("setting", ["l2", "min_child_weight"])
@pytest.mark.parametrize("rows", [1, 200, 30_000])
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_trees_take_penalties_far_beyond_their_rows(task, rows, setting, value):
    assert_stays_within_the_ring("trees", task, 1, rows, None, **{setting: value})


def assert_stays_within_the_ring(model, task, outputs, rows, weight_bound, **changes):
    spec, widths = SPECS[model], {"server": 3, "client": 3}
    settings = spec.settings(**SHORT[model] | changes)
    plan = Fit(
        model=model,
        settings=settings.public(),
        task=task,
        outputs=outputs,
        groups=[[party] for party in widths],
        columns=widths,
        widths=widths,
        shown=list(widths),
        weight_bound=weight_bound,
        train=rows,
        validation=rows // 24,
    )
    plan = plan.model_copy(update={"settings": spec.load().complete(settings, plan).public()})
    masks = {party: Masks(secrets.token_bytes(32)) for party in widths}
    engine = Idle(opened := Disclosures(spec.opens), masks=masks, outbox=Outbox(None))
    shares = asyncio.run(plan.run(engine, {})).shares
    plan = Evaluate.following(plan.model_dump(), shares=outlines(shares), test=rows // 4 + 1)
    asyncio.run(plan.run(engine, {}))
    assert {
        "what": "scores",
        "to": "server",
        "values": (values := plan.test * outputs),
        "bits": 64 * values,
    } in opened.summary()
