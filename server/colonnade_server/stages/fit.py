"""One fit of the model on one division of the cohort: prepare, select, train and evaluate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from colonnade_common.config.links import SERVER
from colonnade_common.data.features import Features
from colonnade_common.errors import DataError
from colonnade_common.federation.schema import Federation
from colonnade_common.interruption import in_thread
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.tasks.thresholds import Rule
from colonnade_server.attempt import Attempt
from colonnade_server.checkpoints import Checkpoints
from colonnade_server.labels.privacy import protect
from colonnade_server.labels.table import LabelledTable, Sample
from colonnade_server.stages.align import Cohort
from colonnade_server.stages.division import Division
from colonnade_server.stages.prepare import Counts, encode, own_marks, prepare
from colonnade_server.studies.study import Study
from colonnade_server.training import Trained, Training, method_for


@dataclass(frozen=True)
class Order:
    """A fit that is wanted. Without `checkpoints`, it is a rehearsal."""

    attempt: Attempt
    sample: Sample
    rule: Rule | None = None
    checkpoints: Checkpoints | None = None
    fold: bool = False


@dataclass(frozen=True)
class Prepared:
    training: Training
    columns: Mapping[str, Counts]  # of every party
    selection: dict[str, Any]
    all_columns: Features  # the server's, before any selection

    def with_model(self, trained: Trained) -> "Fitted":
        return Fitted(**vars(self), trained=trained)


@dataclass(frozen=True)
class Fitted(Prepared):
    trained: Trained


@dataclass(frozen=True)
class Fitter:
    """What all fits of one attempt have in common."""

    config: Federation
    seed: int
    folder: Path
    home: Path
    labelled: LabelledTable
    cohort: Cohort
    study: Study

    async def fit(self, order: Order, threshold: float | None) -> Fitted:
        prepared = await self.prepare(order)
        return prepared.with_model(await method_for(self.config).train(replace(prepared.training, threshold=threshold)))

    async def prepare(self, order: Order) -> Prepared:
        config, table, raw = self.config, self.labelled.table, self.config.spec.raw_columns
        attempt, sample, rule, checkpoints = order.attempt, order.sample, order.rule, order.checkpoints or Checkpoints()
        if rule and min(sample.labels.validation.sum(), (1 - sample.labels.validation).sum()) < RARE_ROWS:
            raise DataError(
                f"fewer than {RARE_ROWS} validation rows have one of the classes, too few to choose a threshold. "
                "Raise validation_fraction under [job], or set folds."
            )
        division = Division.of(self.cohort, sample, seed=self.seed, split_seed=config.job.split_seed or 0)
        preparation, counts = await prepare(
            attempt, self.cohort, sample, division, table, config=config, seed=self.seed, checkpoints=checkpoints
        )
        all_columns = await in_thread(Features.of, preparation, table, division.order.rows, raw=raw)
        training = Training(
            config,
            self.seed,
            self.folder,
            division,
            protect(
                config,
                task=division.task,
                classes=division.classes,
                ids=division.ids,
                rows=division.order.rows,
                labels=division.labels,
                home=self.home,
            ),
            self.labelled.targets.values,
            all_columns,
            attempt,
            {name: counts[name].prepared for name in attempt.links if counts[name].prepared},
            checkpoints,
            withhold_scores=not self.study.opens_scores,
            weights=division.order.rows.map(self.labelled.weights) if config.job.weight else None,
            repeats=self.labelled.repeats,
            rehearsal=order.checkpoints is None,
            fold=order.fold,
            rule=rule,
            marks=await in_thread(own_marks, config, table, division.order.rows.train, preparation),
            clusters=self.labelled.groups(division.order.rows.train),
            strata=self.labelled.strata,
        )
        selection: dict[str, Any] = {}
        if config.select:
            standardised = await in_thread(Features.of, preparation, table, division.order.rows) if raw else all_columns
            training, selection = await self._narrowed(replace(training, features=standardised))
        if config.protection == "open":
            await attempt.dismiss_helper()

        await attempt.enter("train")
        training = replace(training, features=await encode(training))
        counts = {SERVER: Counts(table.features.width, len(preparation.names)), **counts}
        return Prepared(training, counts, selection, all_columns)

    async def _narrowed(self, training: Training) -> tuple[Training, dict[str, Any]]:
        """Keep the columns that selection leaves. A client that keeps none drops out."""
        from colonnade_server.stages.select import select

        assert self.config.select and training.features.preparation
        selected = await select(training, self.config.select)
        preparation, rows = training.features.preparation.select(selected.own), training.division.order.rows
        features = await in_thread(
            Features.of, preparation, self.labelled.table, rows, raw=self.config.spec.raw_columns
        )
        columns = {name: count for name, count in selected.counts.items() if count}
        return replace(training, features=features, columns=columns), {**selected.summary, "kept": features.names}
