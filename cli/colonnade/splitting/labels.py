"""What a trial's settings must say about its labels."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.tasks import task_named
from colonnade_common.tasks.task import Task
from colonnade_server.labels.classes import LabelSettings
from colonnade_server.labels.events import with_times
from colonnade_server.labels.table import amounts
from colonnade_server.labels.targets import Labels, positive_index


@dataclass(frozen=True)
class Target:
    cells: pl.DataFrame  # as the server's file has them
    task: Task
    positive: str | None  # None where it is self-evident
    notes: list[str]
    measured: pl.Series | None = None  # the times or the exposures


def describe_target(
    table: Table, settings: LabelSettings, *, positive: str | None, class_codes: bool, exposure: Sequence[str]
) -> Target:
    """`class_codes` says that whole numbers name classes, as they do in MATLAB benchmark sets."""
    numbers = table.label_numbers.to_series()
    if class_codes and not settings.task and 2 < numbers.n_unique() <= len(numbers) / 2 and (numbers % 1 == 0).all():
        settings = replace(settings, task=task_named("multiclass"))
    labels = Labels.of(replace(table, label_numbers=table.label_numbers.drop(exposure)), settings)
    for column in labels.text:
        if column.drop_nulls().n_unique() < 2:
            raise DataError(f"The label {quote(column.name)} has fewer than two values. Choose another with --label.")
    cells, notes = labels.text, [*labels.notes]
    if cells.width == 1:
        positive = _positive(cells.to_series(), labels.task, positive, notes)
    notes.append(labels.targets(labels.rows, positive=positive).describe())
    if labels.task.labels_are == "numbers":
        cells = _plain(numbers).to_frame()
    needed = table.text[cells.columns[0]].is_not_null().to_numpy()
    exposures = (
        _plain(pl.Series(name, amounts(table, "exposure", name, needed), nan_to_null=True)) for name in exposure
    )
    return Target(cells, labels.task, positive, notes, next(exposures, None))


def describe_survival(table: Table, settings: LabelSettings, *, event: str, time: str, positive: str | None) -> Target:
    """The rarer class is no guide to which one is the event, so it must be evident or given."""
    events = replace(table, label_numbers=pl.DataFrame([table.label_numbers[event]]))
    labels = Labels.of(events, settings)
    status = labels.targets(labels.rows, positive=positive).classes[1]
    usable, notes = with_times(labels.text.to_series(), status, table.text[time])
    times = amounts(table, "time", time, table.text[time].is_not_null().to_numpy())
    notes = [*labels.notes, *notes, labels.targets(np.flatnonzero(usable), positive=positive).describe()]
    positive = positive and status
    return Target(labels.text, labels.task, positive, notes, _plain(pl.Series(time, times, nan_to_null=True)))


def _plain(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.strip_suffix(".0")


def _positive(column: pl.Series, task: Task, given: str | None, notes: list[str]) -> str | None:
    counts, name = Counter(column.drop_nulls()), column.name
    classes = sorted(counts)
    if task.labels_are == "flags" or (task.labels_are == "two classes" and len(classes) != 2):
        raise ConfigError(
            f"The one label {quote(name)}, with {len(classes):,} values, is no {task.name} task. Drop --task."
        )
    if task.labels_are != "two classes":
        if given is not None:
            raise ConfigError(f"--positive is for a binary task, and {quote(name)} does not give one. Drop it.")
        return None
    with suppress(ConfigError):
        index = positive_index(name, classes, given)
        return given and classes[index]
    if given is not None:
        raise ConfigError(f"--positive {quote(given)} is not a class of {quote(name)}: {quote_some(classes)}.")
    rarer: str = min(reversed(classes), key=counts.__getitem__)
    notes.append(f"Took the rarer class, {quote(rarer)}, as positive. To change that, pass --positive.")
    return rarer
