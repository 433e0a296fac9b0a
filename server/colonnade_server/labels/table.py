"""The server's table for training, before and after alignment."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import digest
from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.data.partition import Partition
from colonnade_common.data.tables import Profile, Table, read_table
from colonnade_common.data.tables.cells import count, quote
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.features import check_task, named_task
from colonnade_common.jobs.study import Years
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.tasks.follow_up import FROM_THE_START
from colonnade_common.tasks.task import Task
from colonnade_server.labels.classes import LabelSettings
from colonnade_server.labels.dates import check_test_from, with_dates_apart, within_years
from colonnade_server.labels.events import check_entries, with_strata, with_times
from colonnade_server.labels.split_seeds import ignores_labels
from colonnade_server.labels.splits import check_split_column, fold_rows, split_rows
from colonnade_server.labels.targets import Labels, Targets
from colonnade_server.labels.units import units_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    """The aligned rows."""

    task: Task
    classes: list[str]
    parts: Partition[Mask]  # over the aligned rows
    rows: Partition[Indices]  # of the table
    ids: Partition[pl.Series]
    labels: Partition[Floats]
    repeats: int = 1  # as `LabelledTable.repeats`

    @property
    def targets(self) -> Targets:
        """Of all three parts."""
        return Targets(self.task, self.classes, np.concatenate(list(self.labels)))

    def without_test(self) -> "Sample":
        def untested(parts: Partition[Any]) -> Partition[Any]:
            return Partition(parts.train, parts.validation, parts.test[:0])

        parts = Partition(self.parts.train, self.parts.validation, np.zeros_like(self.parts.test))
        return replace(
            self, parts=parts, rows=untested(self.rows), ids=untested(self.ids), labels=untested(self.labels)
        )

    def fingerprint(self) -> list[str]:
        return [*map(digest, self.ids), *(hashlib.sha256(labels.tobytes()).hexdigest() for labels in self.labels)]


class LabelledTable:
    """Reads the table and finds every fault in its labels, before any client is troubled."""

    def __init__(self, config: Federation, read: Callable[..., Table] | None = None) -> None:
        """`read` takes the keywords of `read_table`. By default it reads `data`."""
        self._config = config
        server, job = config.server, config.job
        text = [name for name in dict.fromkeys((job.split_column, job.group, server.strata)) if name]
        measured = {
            key: name
            for key, name in {**server.model_dump(include={"time", "entry", "exposure"}), "weight": job.weight}.items()
            if name
        }
        labels = [*server.label_names, *measured.values()]
        if len(set(labels)) < len(labels):
            raise ConfigError("label, time, entry, exposure and weight each need a column of their own.")
        dates = [server.as_of] if server.as_of else []
        assert server.data is not None
        table = (read or partial(read_table, server.data, server))(
            section=SERVER, text=text, labels=labels, dates=dates
        )
        self.table: Table = with_dates_apart(table, server.as_of) if server.as_of else table
        self.dates = self.table.text[server.as_of] if server.as_of else None
        numbers = self.table.label_numbers
        own = replace(self.table, label_numbers=pl.DataFrame([numbers[name] for name in server.label_names]))
        check_task(config, task := named_task(config))
        self._labels = Labels.of(own, LabelSettings(task, server.format, SERVER))
        self.labels = self._labels.text  # each class in one spelling
        labelled = np.zeros(len(self.table), bool)
        labelled[self._labels.rows] = True
        self.notes = [*self.table.notes, *self._labels.notes]
        if not labelled.all():
            self.notes.append(f"Left out {count(int((~labelled).sum()), 'row')} without a label.")
        if server.time and self._labels.settings.is_survival:
            event = self._labels.targets(self._labels.rows, positive=server.positive).classes[1]
            labelled, notes = with_times(self.labels.to_series(), event, self.table.text[server.time])
            self.notes += notes
        self.years: Years | None = None
        if self.dates is not None:
            labelled, self.years, notes = within_years(self.dates, labelled, config.study.years)
            self.notes += notes
            if job.test_from:
                self.notes += check_test_from(
                    job.test_from, self.dates.filter(labelled), self.table.ids.filter(labelled)
                )
        self.strata: list[str] = []
        if server.strata:
            labelled, self.strata, self._strata_of, notes = with_strata(self.table.text[server.strata], labelled)
            self.notes += notes
        self._measured = {key: amounts(self.table, key, name, labelled) for key, name in measured.items()}
        if server.entry and server.time:
            check_entries(self.table.text[server.entry], self._measured["entry"], self._measured["time"], labelled)
        self.rows: Indices = np.flatnonzero(labelled)  # those with a label, and any time or date that the job needs
        self.unlabelled = len(self.table) - len(self.rows)
        if server.positive and not job.task and self._labels.task.labels_are in ("classes", "numbers"):
            self.notes.append(f"server.positive has no effect, since the task is {self._labels.task.name}.")
        for note in self.notes:
            log.warning("%s", note)
        # A blank ID matches nothing, so the clients never learn of a row without a label.
        self.ids = self.table.ids.clone().scatter(np.flatnonzero(~labelled), None)
        self.targets = self.targets_of(self.rows)  # shared or not
        check_task(config, self.targets.task)
        if job.split_column:
            check_split_column(self.table.text[job.split_column].filter(labelled), self.ids.filter(labelled))

    @cached_property
    def repeats(self) -> int:
        """The most rows that one ID has in the whole table, rounded up to a power of two."""
        if self._config.server.duplicates != "keep":
            return 1
        return 1 << ceil_log2(int(self.table.ids.drop_nulls().unique_counts().to_numpy().max(initial=1)))

    def profile(self) -> Profile:
        """Scoring reads the dates as training did, though they are no feature."""
        profile, name = Profile.fit(self.table), self._config.server.as_of
        return replace(profile, readings=profile.readings | {name: self.table.readings[name]}) if name else profile

    def late(self, rows: Indices) -> Mask | None:
        """Mark the rows that `test_from` tests."""
        day = self._config.job.test_from
        return (self.dates.gather(rows) >= day).to_numpy() if day and self.dates is not None else None

    def sample(self, rows: Indices, *, split_seed: int) -> Sample:
        targets = self.targets_of(rows)
        job, ids, text = self._config.job, self.ids.gather(rows), self.table.text[rows]
        return self._divided(
            rows, targets, split_rows(job, ids, text, self._strata(targets), seed=split_seed, late=self.late(rows))
        )

    def folds(self, rows: Indices, *, among: Mask, split_seed: int) -> Iterator[Sample]:
        targets = self.targets_of(rows)
        job, ids, text = self._config.job, self.ids.gather(rows), self.table.text[rows]
        for parts in fold_rows(job, ids, text, self._strata(targets), among=among, seed=split_seed):
            yield self._divided(rows, targets, parts)

    def sample_of(self, parts: Partition[Indices]) -> Sample:
        """Return rows that are already divided, one part after another."""
        rows, sides = np.concatenate(list(parts)), np.repeat(np.arange(3), list(map(len, parts)))
        return self._divided(rows, self.targets_of(rows), Partition(sides == 0, sides == 1, sides == 2))

    def weights(self, rows: Indices) -> Floats:
        return self._measured["weight"][rows]

    def targets_of(self, rows: Indices) -> Targets:
        found = self._labels.targets(rows, positive=self._config.server.positive)
        if not (key := found.task.measured):
            return found
        measured = self._measured[key][rows] if key in self._measured else np.ones(len(rows))
        later = []
        if self.is_staggered:
            entries = self._measured["entry"][rows] if "entry" in self._measured else np.full(len(rows), FROM_THE_START)
            later = [entries, self._strata_of[rows] if self.strata else np.zeros(len(rows))]
        return replace(found, values=np.column_stack([found.values, measured, *later]))

    @property
    def is_staggered(self) -> bool:
        return bool(self._config.server.entry or self._config.server.strata)

    def groups(self, rows: Indices) -> Indices | None:
        """Number the units of `job.group`."""
        name = self._config.job.group
        return units_of(self.ids.gather(rows), self.table.text[name].gather(rows))[0] if name else None

    def _strata(self, targets: Targets) -> Targets | None:
        return None if ignores_labels(self._config) else targets

    def _divided(self, rows: Indices, targets: Targets, parts: Partition[Mask]) -> Sample:
        divided, labels = parts.map(lambda part: rows[part]), parts.map(lambda part: targets.values[part])
        return Sample(targets.task, targets.classes, parts, divided, divided.map(self.ids.gather), labels, self.repeats)


def amounts(table: Table, key: str, name: str, needed: Mask) -> Floats:
    values: Floats = table.label_numbers[name].to_numpy()
    if (faulty := needed & ~(values > 0 if key == "exposure" else values >= 0)).any():
        cell = table.text[name][int(faulty.argmax())]
        raise DataError(
            f"the {key} column {quote(name)} has {quote(cell) if cell else 'a blank'}, and every labelled row needs "
            f"a number {'above' if key == 'exposure' else 'of at least'} 0 there. Correct it."
        )
    return values
