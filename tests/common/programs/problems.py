"""A model's programs on a pooled matrix, without the job around them."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from colonnade_common.config.constraints import Constraints
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.contrast import Contrast
from colonnade_common.data.description import Description
from colonnade_common.data.partition import Partition
from colonnade_common.models import SPECS
from colonnade_common.models.context import Fitting, Holding, Labels, Progress
from colonnade_common.models.stored import outlines, words_of
from colonnade_common.programs.evaluate import Evaluate
from colonnade_common.programs.fit import Fit
from colonnade_common.programs.score import Score, Scored
from colonnade_common.tasks import task_named
from common.shares.harness import names, plain, run


@dataclass
class Problem:
    plan: Fit
    own: dict
    labels: Labels
    places: dict

    def places_at(self, engine):
        return self.places if engine.deals or engine.holds("server") else {}

    def context(self, engine):
        own = {party: holding for party, holding in self.own.items() if engine.holds(party)}
        return Fitting(
            engine,
            self.plan,
            own,
            self.labels if engine.holds("server") else None,
            progress=Progress(),
            places=self.places_at(engine),
        )

    async def program(self, engine):
        """Return the fit, the curve, and the margins of the test rows."""
        context, coding = self.context(engine), self.labels.coding
        fit = await self.plan.run(engine, context.own, context.labels, places=context.places)
        plan = Score.following(self.plan.model_dump(), shares=outlines(fit.shares), test=len(self.labels.true.test))
        own = {
            party: Scored(holding.input_map, holding.inputs.test[self._tested(party)])
            for party, holding in context.own.items()
        }
        margins = await plan.run(engine, own, words=words_of(fit.shares)) if plan.test else None
        return fit, fit.curve, None if margins is None else margins * coding.unit + coding.centre

    def _tested(self, party):
        return self.places[party][self.plan.joined_rows :] if party in self.places else slice(None)

    def evaluate(self, fit):
        """Return the server's findings on a plain fit's held-out rows."""
        rows, shares = len(self.labels.true.test), outlines(fit.shares)
        plan = Evaluate.following(self.plan.model_dump(), shares=shares, test=rows, withhold_scores=True)
        program = lambda engine: plan.run(engine, self.own, self.labels, words=words_of(fit.shares), places=self.places)  # noqa: E731
        return plain(program, plan.parties, declared=plan.openings).findings

    def plain(self):
        return plain(self.program, self.plan.parties, declared=self.plan.openings)

    def run(self, **options):
        return run(self.program, self.plan.parties, declared=self.plan.openings, **options)


def problem(
    model, task, x, y, widths, *, train, validation=0, settings=None, job=None, others=None, monotone=None, **public
):
    """Deal `widths` columns to the server and each client. The first rows train, and the last are test rows.

    With `others`, the clients are joined unseen, and their tables have those rows too.
    """
    spec, parties, task = SPECS[model], names(len(widths)), task_named(task, SimpleNamespace(**job or {}))
    module, settings = spec.load(), spec.settings(**settings or {})
    y = np.eye(y.max() + 1)[y] if task.exclusive else y.reshape(len(y), -1).astype(float)
    coding = task.coding(y[:train], y, module.ROW_ROOM)

    def parts(matrix):
        return Partition(*np.split(matrix, [train, train + validation]))

    own, places, tables = {}, {}, {}
    everyone = x if others is None else np.vstack([x, others])
    for party, columns in zip(parties, np.split(everyone, np.cumsum(widths)[:-1], axis=1), strict=True):
        is_joined = others is not None and party != "server"
        fitted, crowd = (columns, len(columns) / train) if is_joined else (columns[:train], 1)
        titles = [f"x{j}" for j in range(columns.shape[1])]
        about = Description(titles, constraints=Constraints(monotone=(monotone or {}).get(party, {})), rare_rows=10)
        inputs = module.fit_inputs(
            settings, fitted, at_server=party == "server", privacy=ColumnPrivacy(), crowd=crowd, about=about
        )
        applied = parts(inputs.apply(columns[: len(x)], []))
        if is_joined:
            order = np.random.default_rng(len(own)).permutation(len(columns))
            applied, places[party] = Partition(*[inputs.apply(columns, [])[order]] * 3), np.argsort(order)[: len(x)]
            tables[party] = dict(
                zip(("rows", "ranked", "slots"), (len(order), *getattr(inputs, "ranks", (0, 0))), strict=True)
            )
        contrasts = [Contrast(title, {j: 1.0}) for j, title in enumerate(titles)]
        own[party] = Holding(inputs, applied, titles, contrasts)
    plan = Fit(
        model=model,
        settings=settings.public(),
        task=task,
        outputs=task.outputs(y).shape[1],
        groups=[[party] for party in parties],
        columns=dict(zip(parties, widths, strict=True)),
        widths={party: holding.input_map.width for party, holding in own.items()},
        train=train,
        validation=validation,
        shown=parties,
        tables=tables,
        constrained=bool(monotone),
        loss_power=coding.loss_power,
        **public,
    )
    return Problem(plan, own, Labels(parts(task.coded(y, coding)), parts(y), coding), places)
