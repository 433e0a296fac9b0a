"""Cross-validation. Every step is fitted within each fold, and all folds are then judged together."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from colonnade_common.arrays import Array
from colonnade_common.config.links import SERVER
from colonnade_common.errors import DataError
from colonnade_common.programs.folds import Folds
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.tasks.tally import Truth
from colonnade_common.tasks.task import Metrics
from colonnade_server.attempt import Attempt
from colonnade_server.jobs.predictions import row_columns
from colonnade_server.labels.table import Sample
from colonnade_server.stages import programs
from colonnade_server.stages.fit import Fitter, Order
from colonnade_server.stages.planning import required_bits

if TYPE_CHECKING:
    from colonnade_server.stages.together import Unjudged

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CrossValidation:
    summary: dict[str, Any]
    threshold: float | None
    folds: pl.DataFrame  # the fold in which each row was held out, in each repeat
    notes: list[str]


@dataclass(frozen=True)
class Folding:
    fitter: Fitter
    attempt: Attempt
    plan: Folds
    samples: Callable[[], Iterable[Sample]]

    def orders(self) -> Iterator[Order]:
        for number, sample in enumerate(self.samples(), 1):
            log.info("Fold %d of %d.", number, len(self.plan.sizes))
            yield Order(self.attempt, sample, fold=True)

    async def judged(self, fits: AsyncIterator["Unjudged"], threshold: float | None) -> CrossValidation:
        """Take the folds' fits, which come first among `fits`."""
        config, attempt, plan, results = self.fitter.config, self.attempt, self.plan, list[tuple[Array, Truth]]()
        folds, held_out = config.job.folds or 0, []
        for number, sample in enumerate(self.samples()):
            fitted = await (await anext(fits)).judged(threshold)
            assert fitted.trained.evaluation.held_out
            results.append(fitted.trained.evaluation.held_out)
            columns = row_columns(self.fitter.labelled.table, sample.rows.test, config.server)
            ids = pl.DataFrame({column.name: column for column in columns})
            held_out.append(ids.with_columns(repeat=number // folds + 1, fold=number % folds + 1))
        words, truths = plan.words([kept for kept, _ in results]), [truth for _, truth in results]
        judged = await programs.run(attempt, plan, {SERVER: None}, truths, words=words, scratch=self.fitter.folder)
        assert judged is not None and attempt.budget is not None
        attempt.budget.note(plan.left_out)
        metrics, curves = [found.metrics for found in judged.folds], judged.curves
        summary: dict[str, Any] = {
            "folds": [{"rows": size, **own} for size, own in zip(plan.sizes, metrics, strict=True)],
            "mean": _over_folds(metrics, np.mean),
            "deviation": _over_folds(metrics, lambda values: np.std(values, ddof=1)),
            **{key: curves[key] for key in ("calibration", "operating_points", "deciles") if key in curves},
        }
        notes = [f"Fold {number}: {note}" for number, found in enumerate(judged.folds, 1) for note in found.notes]
        return CrossValidation(summary, judged.threshold or threshold, pl.concat(held_out), notes)


def plan_folds(fitter: Fitter, attempt: Attempt, whole: Sample) -> Folding:
    job = fitter.config.job
    if job.rule and whole.task.members(whole.targets.values[~whole.parts.test]).sum(axis=0).min() < RARE_ROWS:
        raise DataError(
            f"fewer than {RARE_ROWS} of the folds' rows have one of the classes, too few to choose a threshold. "
            "Set threshold under [job] to a number."
        )
    samples = partial(
        fitter.labelled.folds, fitter.cohort.rows, among=~whole.parts.test, split_seed=job.split_seed or 0
    )
    nothing = dict.fromkeys([SERVER, *attempt.links], 0)
    plan = Folds(
        groups=[[party] for party in nothing],
        columns=nothing,
        widths=nothing,
        task=whole.task,
        outputs=(outputs := whole.task.count_outputs(whole.classes)),
        sizes=[len(sample.labels.test) for sample in samples()],
        repeats=job.repeats,
        rule=job.rule,
    )
    assert attempt.budget is not None
    reserve = required_bits(fitter.config, whole.task, rows=len(fitter.cohort.rows), outputs=outputs)
    attempt.budget.account.promise(plan := attempt.budget.afford(plan, reserve=reserve))
    return Folding(fitter, attempt, plan, samples)


def _over_folds(metrics: list[Metrics], statistic: Any) -> Metrics:
    """A metric that some fold leaves undefined has no mean."""
    columns = {name: [fold[name] for fold in metrics] for name in metrics[0]}
    return {name: None if None in values else float(statistic(values)) for name, values in columns.items()}
