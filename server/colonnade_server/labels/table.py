"""The server's table for training, before and after alignment."""

import hashlib
import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import digest
from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.federation import Federation
from colonnade_common.config.job import Task
from colonnade_common.config.network import SERVER
from colonnade_common.data.partition import Partition
from colonnade_common.data.tables import Table, read_table
from colonnade_common.data.tables.cells import count
from colonnade_server.labels.classes import LabelSettings
from colonnade_server.labels.splits import check_split_column, split_rows
from colonnade_server.labels.targets import Labels, Targets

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

    @property
    def targets(self) -> Targets:
        """Of all three parts."""
        return Targets(self.task, self.classes, np.concatenate(list(self.labels)))

    def fingerprint(self) -> list[str]:
        return [*map(digest, self.ids), *(hashlib.sha256(labels.tobytes()).hexdigest() for labels in self.labels)]


class LabelledTable:
    """Reads the table and finds every fault in its labels, before any client is troubled."""

    def __init__(self, config: Federation) -> None:
        self._config = config
        server, job = config.server, config.job
        assert server.data is not None
        text = [name for name in (job.split_column, job.group) if name]
        self.table: Table = read_table(server.data, server, section=SERVER, text=text, labels=server.label_names)
        self._labels = Labels.of(self.table, LabelSettings(job.task, server.format, SERVER))
        self.labels = self._labels.text  # each class in one spelling
        labelled = np.zeros(len(self.table), bool)
        labelled[self._labels.rows] = True
        self.unlabelled = int((~labelled).sum())
        self.notes = [*self.table.notes, *self._labels.notes]
        if self.unlabelled:
            self.notes.append(f"Left out {count(self.unlabelled, 'row')} without a label.")
        if server.positive and not job.task and self._labels.task in ("multiclass", "regression"):
            self.notes.append(f"server.positive has no effect, since the task is {self._labels.task}.")
        for note in self.notes:
            log.warning("%s", note)
        # A blank ID matches nothing, so the clients never learn of a row without a label.
        self.ids = self.table.ids.clone().scatter(np.flatnonzero(~labelled), None)
        self.targets = self._labels.targets(self._labels.rows, positive=server.positive)  # shared or not
        if job.split_column:
            check_split_column(self.table.text[job.split_column].filter(labelled))

    def sample(self, rows: Indices, *, split_seed: int) -> Sample:
        targets = self._labels.targets(rows, positive=self._config.server.positive)
        # Under randomised response, nothing that a client sees may depend on the true labels.
        strata = targets if self._config.privacy.label_epsilon is None else None
        parts = split_rows(self._config.job, self.ids.gather(rows), self.table.text[rows], strata, seed=split_seed)
        divided = parts.map(lambda part: rows[part])
        labels = parts.map(lambda part: targets.values[part])
        return Sample(targets.task, targets.classes, parts, divided, divided.map(self.ids.gather), labels)
