"""Cross-validation. Every step is fitted within each fold, and only counts are opened."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats
from colonnade_common.errors import DataError
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.tasks.histogram import Histogram
from colonnade_common.tasks.task import Metrics
from colonnade_server.attempt import Attempt
from colonnade_server.jobs.predictions import row_columns
from colonnade_server.labels.table import Sample
from colonnade_server.stages.fit import Fitter
from colonnade_server.training import Evaluation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CrossValidation:
    summary: dict[str, Any]
    threshold: float | None
    folds: pl.DataFrame  # the fold in which each row was held out, in each repeat


async def cross_validate(fitter: Fitter, attempt: Attempt, whole: Sample, threshold: float | None) -> CrossValidation:
    job, table, results = fitter.config.job, fitter.labelled.table, list[tuple[Floats, Evaluation]]()
    folds, held_out = job.folds or 0, []
    samples = fitter.labelled.folds(fitter.cohort.rows, among=~whole.parts.test, split_seed=job.split_seed or 0)
    for number, sample in enumerate(samples):
        log.info("Fold %d of %d.", number + 1, folds * job.repeats)
        fitted = await fitter.fit(attempt, sample, threshold=threshold)
        results.append((sample.labels.test, fitted.trained.evaluation))
        ids = pl.DataFrame(
            {column.name: column for column in row_columns(table, sample.rows.test, fitter.config.server)}
        )
        held_out.append(ids.with_columns(repeat=number // folds + 1, fold=number % folds + 1))
    metrics = [found.test or {} for _, found in results]
    histograms = [
        Histogram.of_counts(found.counts) for _, found in results if found.counts and whole.task.has_threshold
    ]
    pooled = Histogram.pooled([part for part in histograms if part]) if histograms and all(histograms) else None
    if job.rule:
        if not pooled:
            raise DataError(
                f"a fold has fewer than {RARE_ROWS} rows of a class, too few to choose a threshold. Use fewer folds."
            )
        threshold = pooled.choose(job.rule)
        metrics = [
            whole.task.measure_counts(labels, found.counts, threshold) for labels, found in results if found.counts
        ]
    summary = {
        "folds": [{"rows": len(labels), **own} for (labels, _), own in zip(results, metrics, strict=True)],
        "mean": _over_folds(metrics, np.mean),
        "deviation": _over_folds(metrics, lambda values: np.std(values, ddof=1)),
        **(pooled.curves() if pooled else {}),
    }
    return CrossValidation(summary, threshold, pl.concat(held_out))


def _over_folds(metrics: list[Metrics], statistic: Any) -> Metrics:
    """A metric that some fold leaves undefined has no mean."""
    columns = {name: [fold[name] for fold in metrics] for name in metrics[0]}
    return {name: None if None in values else float(statistic(values)) for name, values in columns.items()}
