"""A model's programs on a pooled matrix, without the job around them."""

from dataclasses import dataclass, replace

import numpy as np

from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.partition import Partition
from colonnade_common.models import SPECS
from colonnade_common.models.plan import Plan
from colonnade_common.models.program import Context, Holding, Labels, Progress
from colonnade_common.models.stored import outlines
from colonnade_common.programs import evaluate as evaluation
from colonnade_common.shares.ring import ceil_log2
from common.shares.harness import names, plain, run


@dataclass
class Problem:
    plan: Plan
    own: dict
    labels: Labels

    def context(self, engine):
        own = {party: holding for party, holding in self.own.items() if engine.holds(party)}
        return Context(engine, self.plan, own, self.labels if engine.holds("server") else None, progress=Progress())

    async def program(self, engine):
        """Return the fit, the curve, and the margins of the test rows."""
        context = self.context(engine)
        fit = await SPECS[self.plan.model].load().fit(context)
        plan = self.plan.model_copy(update={"program": "score", "shares": outlines(fit.shares)})
        margins = await evaluation.score(replace(context, plan=plan, shares=fit.shares))
        return fit, context.progress.curve, None if margins is None else margins * self.labels.unit + self.labels.centre

    def plain(self):
        return plain(self.program, self.plan.parties, declared=SPECS[self.plan.model].opens)

    def run(self, **options):
        return run(self.program, self.plan.parties, declared=SPECS[self.plan.model].opens, **options)


def problem(model, task, x, y, widths, *, train, validation=0, settings=None, **public):
    """Deal `widths` columns to the server and each client. The first rows train, and the last are test rows."""
    spec, parties = SPECS[model], names(len(widths))
    module, settings = spec.load(), spec.settings(**settings or {})
    y = np.eye(y.max() + 1)[y] if task == "multiclass" else y.reshape(len(y), -1).astype(float)
    centre = y[:train].mean() if task == "regression" else 0
    unit = 2.0 ** ceil_log2(module.label_unit(y[:train] - centre)) if task == "regression" else 1

    def parts(matrix):
        return Partition(*np.split(matrix, [train, train + validation]))

    own = {}
    for party, columns in zip(parties, np.split(x, np.cumsum(widths)[:-1], axis=1), strict=True):
        inputs = module.fit_inputs(settings, columns[:train], at_server=party == "server", privacy=ColumnPrivacy())
        own[party] = Holding(parts(inputs.apply(columns, [])), inputs, [f"x{j}" for j in range(columns.shape[1])])
    plan = Plan(
        program="fit",
        model=model,
        settings=settings.public(),
        task=task,
        outputs=y.shape[1],
        groups=[[party] for party in parties],
        columns=dict(zip(parties, widths, strict=True)),
        widths={party: holding.input_map.width for party, holding in own.items()},
        train=train,
        validation=validation,
        test=len(x) - train - validation,
        shown=parties,
        **public,
    )
    return Problem(plan, own, Labels(parts((y - centre) / unit), parts((y - centre) / unit), centre, unit))
