"""From the label columns to the task and the numbers that a model learns."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import count, quote, quote_some
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.tasks import TaskName, task_named
from colonnade_common.tasks.task import Task
from colonnade_server.labels.classes import (
    MAX_CLASS_CODES,
    MAX_CLASSES,
    SELF_EVIDENT,
    LabelSettings,
    answer,
    find_class,
    plain,
    settle,
)
from colonnade_server.labels.events import find_event

_MAX_DOUBTFUL_CODES = 50  # more whole numbers than this are a quantity


@dataclass(frozen=True)
class Targets:
    task: Task
    classes: list[str]  # of two, the negative and then the positive; of flags, the label columns
    values: Floats  # rows × outputs, and then the task's measured column

    def counts(self) -> dict[str, int]:
        """The rows in each class, or with each label."""
        return dict(zip(self.classes, self.task.members(self.values).sum(axis=0).tolist(), strict=True))

    def describe(self) -> str:
        """The task, the classes and their counts, in a line."""
        task = f"The task is {self.task.name}, on {count(len(self.values), 'row')}"
        if not self.classes:
            return f"{task}, with labels from {self.values[:, 0].min():.6g} to {self.values[:, 0].max():.6g}."
        classes = ", ".join(f"{quote(name)} ({rows:,})" for name, rows in self.counts().items())
        if self.task.labels_are != "two classes":
            return f"{task}: {classes}."
        return f"{task}: {classes}. {quote(self.classes[1])} is {'the event' if self.task.measured else 'positive'}."


@dataclass(frozen=True)
class Labels:
    """A table's label columns, with one spelling for each class, and the task that they make."""

    text: pl.DataFrame  # null where a row has no label
    numbers: pl.DataFrame
    task: Task
    settings: LabelSettings
    notes: list[str]

    @classmethod
    def of(cls, table: Table, settings: LabelSettings) -> "Labels":
        notes: list[str] = []
        numbers, task = table.label_numbers, settings.task
        text = pl.DataFrame([settle(table.text[column.name], column, settings, notes) for column in numbers])
        if not _complete(text).size:
            raise DataError(f"no row has a label. Check {'`label` under [server]' if settings.section else '--label'}.")
        if text.width > 1:
            if task and task.labels_are != "flags":
                place = "Remove `task` under [job]" if settings.section else "Drop --task, or give one --label"
                raise ConfigError(f"several labels make a multilabel task, not {task.name}. {place}.")
            task = task_named("multilabel")
        task = task or task_named(_infer_task(text.to_series(), numbers.to_series(), settings, notes))
        if settings.is_survival:
            codes = np.unique(numbers.to_series().drop_nulls().to_numpy())
            if 2 < len(codes) <= MAX_CLASS_CODES:
                _refuse_code_for_missing(text.columns[0], codes, settings)
        return cls(text, numbers, task, settings, notes)

    @property
    def rows(self) -> Indices:
        """The rows that have every label."""
        return _complete(self.text)

    def targets(self, rows: Indices, *, positive: str | None) -> Targets:
        text = self.text[rows]
        if self.task.labels_are == "flags":
            return Targets(self.task, text.columns, np.column_stack([_flags(column, positive) for column in text]))
        column, numbers = text.to_series(), self.numbers.to_series().gather(rows)
        if self.task.labels_are == "numbers":
            if numbers.has_nulls():
                words = column.filter(numbers.is_null()).unique().sort().to_list()
                raise DataError(
                    f"the label {quote(column.name)} holds numbers, but also {quote_some(words)}. "
                    "Correct those cells, or list them in `missing` under [server.format]."
                )
            if fault := self.task.fault(values := numbers.to_numpy(writable=True)):
                raise DataError(f"the label {quote(column.name)} {fault}. Correct it, or choose another task.")
            return Targets(self.task, [], values[:, None])
        if self.settings.is_survival:
            return self._events(column, positive)
        classes = _in_order(column, numbers)
        _check_classes(column.name, classes, self.task)
        codes = column.cast(pl.Enum(classes)).to_physical().to_numpy()
        if self.task.labels_are == "classes":
            return Targets(self.task, classes, np.eye(len(classes))[codes])
        index = positive_index(column.name, classes, positive)
        return Targets(self.task, [classes[1 - index], classes[index]], (codes == index).astype(np.float64)[:, None])

    def _events(self, column: pl.Series, positive: str | None) -> Targets:
        """The whole table names the statuses, since some rows of it may all have one."""
        statuses = _in_order(self.text.to_series().gather(self.rows), self.numbers.to_series().gather(self.rows))
        event = find_event(column.name, statuses, positive, self.settings)
        if not (seen := (column == event).to_numpy()).any():
            raise DataError(f"no usable row has the event {quote(event)} in {quote(column.name)}: all are censored.")
        others = [status for status in statuses if status != event]
        censored = others[0] if len(others) == 1 else f"not {event}"
        return Targets(self.task, [censored, event], seen.astype(np.float64)[:, None])


def _in_order(column: pl.Series, numbers: pl.Series) -> list[str]:
    """Return the classes. Numbers sort by value."""
    return column.gather((column if numbers.has_nulls() else numbers).arg_sort()).unique(maintain_order=True).to_list()


def _complete(text: pl.DataFrame) -> Indices:
    return np.flatnonzero(np.all([column.is_not_null().to_numpy() for column in text], axis=0))


def _infer_task(text: pl.Series, numbers: pl.Series, settings: LabelSettings, notes: list[str]) -> TaskName:
    values, rows = np.unique(numbers.drop_nulls().to_numpy(), return_counts=True)
    words, name = text.filter(numbers.is_null()).drop_nulls().n_unique(), quote(text.name)
    if len(values) + words <= 2:
        return "binary"
    # A few words among many numbers are faults in a quantity, not classes.
    if words >= len(values):
        return "multiclass"
    if (values % 1).any():
        return "regression"
    if len(values) <= MAX_CLASS_CODES:
        _refuse_code_for_missing(text.name, values, settings)
    padded = text.str.contains(r"^0\d+$").any()
    # A count is not written as 01 or "3+", and passes through 1 on its way up, unless it has very many values.
    may_count = not (padded or (len(values) <= MAX_CLASS_CODES and (words or values[1] != 1)))
    if may_count and _falls_off_from_zero(values, rows):
        raise DataError(
            f"the label {name} has whole numbers from 0 to {values[-1]:.0f} and mostly small ones, as a count has. "
            f"For counts, {settings.task_setting('poisson')}. For classes, {settings.task_setting('multiclass')}. "
            'The tasks "tweedie", for costs, and "regression" take it too.'
        )
    if len(values) <= MAX_CLASS_CODES:
        if may_count and values[0] == 0 and rows[-1] < rows.max() / 2:
            notes.append(
                f"Took the label {name}, from 0 to {values[-1]:.0f}, as class codes. "
                f"If it is a count, {settings.task_setting('poisson')}."
            )
        return "multiclass"
    consecutive = np.ptp(values) + 1 == len(values)
    repeated = len(values) <= _MAX_DOUBTFUL_CODES and rows.mean() >= 4 and not _is_heaped(rows)
    found = f"{len(values):,} whole numbers from {values[0]:.0f} to {values[-1]:.0f}"
    if padded or (repeated and consecutive and values[0] >= 100):
        notes.append(
            f"Took the label {name}, with {found}, as class codes. "
            f"For a quantity, {settings.task_setting('regression')}."
        )
        return "multiclass"
    if repeated:
        raise DataError(
            f"the label {name} has {found}, which could be class codes or a quantity. "
            f"For classes, {settings.task_setting('multiclass')}. "
            f"For a quantity, {settings.task_setting('regression')}."
        )
    if len(values) <= MAX_CLASSES:
        notes.append(
            f"Inferred regression, because the label {name} has {found}. "
            f"If they are class codes, {settings.task_setting('multiclass')}."
        )
    return "regression"


def _falls_off_from_zero(values: Floats, rows: Indices) -> bool:
    """Whether 0 is a label, the commonest one is small, and the higher half of the values is clearly the rarer."""
    half = len(rows) // 2
    lower, higher = rows[:half].sum(), rows[-half:].sum()
    is_falling = lower - higher > 3 * np.sqrt(lower + higher) and lower > 2 * higher
    return bool(values[0] == 0 and rows.argmax() < half and is_falling)


def _is_heaped(rows: Indices) -> bool:
    """Whether the counts rise and fall with the value, as those of a quantity do and those of codes do not."""
    spread = np.sqrt(rows) - np.sqrt(rows).mean()  # chance alone gives a count's root a variance of a quarter
    return bool(spread.var() > 0.45 and spread[1:] @ spread[:-1] > 0.3 * (spread @ spread))


def _refuse_code_for_missing(name: str, values: Floats, settings: LabelSettings) -> None:
    """Such as 9 beside 0 and 1."""
    for code, others in (values[-1], values[:-1]), (values[0], values[1:]):
        word = f"{code:.0f}"
        apart = np.ptp(others) + 1 == len(others) and np.abs(others - code).min() > 2
        if (
            apart
            and set(word.lstrip("-")) in ({"7"}, {"8"}, {"9"}, {"9", "8"})
            and word not in settings.form.not_missing
        ):
            raise DataError(
                f"the label {quote(name)} has {word} beside {others[0]:.0f} to {others[-1]:.0f}. If it means no label, "
                f"{settings.missing_setting(name, word)}. {settings.keeping(word)}"
            )


def _check_classes(name: str, classes: list[str], task: Task) -> None:
    if len(classes) < 2:
        raise DataError(
            f"the label {quote(name)} is {quote(classes[0])} in every usable row, so there is nothing to learn."
        )
    if task.labels_are == "two classes" and len(classes) > 2:
        raise DataError(
            f"the label {quote(name)} has {len(classes):,} values ({quote_some(classes)}), and a binary task has two. "
            "Correct the cells, or remove `task` under [job]."
        )
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"the label {quote(name)} has {len(classes):,} classes, and the limit is {MAX_CLASSES}. "
            "Group them into fewer, or check `label` under [server]."
        )


def positive_index(name: str, classes: list[str], positive: str | None) -> int:
    """Return which of two classes is the positive one."""
    if positive is None:
        if set(sides := list(map(answer, classes))) == {"0", "1"}:
            return sides.index("1")
        raise ConfigError(
            f"the label {quote(name)} has the classes {quote_some(classes)}. "
            f"Say which is positive, such as positive = {quote(classes[1])} under [server]."
        )
    if (index := find_class(classes, positive)) is not None:
        return index
    raise ConfigError(
        f"positive under [server] is {quote(positive)}, but the classes of {quote(name)} are {quote_some(classes)}."
    )


def _flags(column: pl.Series, positive: str | None) -> Floats:
    values = column.unique().sort().to_list()
    true_words = {plain(positive)} if positive else {pair[1] for pair in SELF_EVIDENT}
    false_words = {plain(value) for value in values} - true_words
    if len(false_words) > 1 or not (positive or false_words <= {pair[0] for pair in SELF_EVIDENT}):
        raise DataError(
            f"the label {quote(column.name)} holds {quote_some(values)}. Each label of a multilabel task is 0/1, "
            "false/true or no/yes, or has two values of which `positive` under [server] names one."
        )
    return column.is_in([value for value in values if plain(value) in true_words]).to_numpy().astype(np.float64)
