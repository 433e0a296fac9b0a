"""From the label columns, as written, to the task and the numbers that a model learns."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.job import Task
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.data.tables.spellings import find_decimal_mark, read_numbers
from colonnade_common.errors import ConfigError, DataError

MAX_CLASSES = 100
_MAX_CLASS_CODES = 10  # more whole numbers than this are a quantity
_SELF_EVIDENT = (("0", "1"), ("false", "true"), ("no", "yes"))


@dataclass(frozen=True)
class Targets:
    task: Task
    classes: list[str]  # binary: negative, positive; multilabel: the label columns; regression: none
    values: Floats  # rows × outputs


def read_targets(labels: pl.DataFrame, *, task: Task | None, positive: str | None, decimal: str | None) -> Targets:
    """`labels` is text with no missing cell."""
    if labels.is_empty():
        raise DataError("no row has a label. Check `label` under [server].")
    if labels.width > 1 or task == "multilabel":
        if task not in (None, "multilabel"):
            raise ConfigError(f"a list of labels makes a multilabel task, not {task}. Remove `task` under [job].")
        return Targets("multilabel", labels.columns, np.column_stack([_flags(column, positive) for column in labels]))
    column = labels.to_series()
    spellings = column.unique().sort()
    decimal = decimal or find_decimal_mark(spellings)
    numbers = read_numbers(spellings, decimal or ".")
    codes = column.cast(pl.Enum(spellings)).to_physical().to_numpy()
    task = task or _infer_task(numbers)
    if task == "regression":
        if np.isnan(numbers).any():
            words = spellings.filter(np.isnan(numbers)).to_list()
            raise DataError(
                f"the label {quote(column.name)} holds numbers, but also {quote_some(words)}. "
                "Correct those cells, or list them in `missing` under [server.format]."
            )
        if decimal is None and len(unclear := spellings.filter(spellings.str.contains(",", literal=True))):
            raise DataError(
                f"the label {quote(column.name)} holds {quote(unclear[0])}, whose comma could be a decimal mark. "
                'Set decimal = "," or "." under [server.format].'
            )
        return Targets(task, [], numbers[codes, None])
    classes, codes = _classes(spellings, numbers, codes)
    _check_classes(column.name, classes, task)
    if task == "multiclass":
        return Targets(task, classes, np.eye(len(classes))[codes])
    index = _positive_index(column.name, classes, positive)
    return Targets(task, [classes[1 - index], classes[index]], (codes == index).astype(np.float64)[:, None])


def _infer_task(numbers: Floats) -> Task:
    distinct = np.unique(numbers[~np.isnan(numbers)])
    words = int(np.isnan(numbers).sum())
    if len(distinct) + words <= 2:
        return "binary"
    is_quantity = len(distinct) > _MAX_CLASS_CODES or bool((distinct % 1).any())
    # A few words among many numbers are faults in a quantity, not classes.
    return "regression" if is_quantity and words < len(distinct) else "multiclass"


def _classes(spellings: pl.Series, numbers: Floats, codes: Indices) -> tuple[list[str], Indices]:
    """Numbers sort by value, and `1.0` is the class `1`."""
    if np.isnan(numbers).any():
        return spellings.to_list(), codes
    _, first, merged = np.unique(numbers, return_index=True, return_inverse=True)
    return spellings.gather(first).to_list(), merged[codes]


def _check_classes(name: str, classes: list[str], task: Task) -> None:
    if len(classes) < 2:
        raise DataError(
            f"the label {quote(name)} is {quote(classes[0])} in every usable row, so there is nothing to learn."
        )
    if task == "binary" and len(classes) > 2:
        raise DataError(
            f"the label {quote(name)} has {len(classes):,} values ({quote_some(classes)}), and a binary task has two. "
            "Correct the cells, or remove `task` under [job]."
        )
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"the label {quote(name)} has {len(classes):,} classes, and the limit is {MAX_CLASSES}. "
            "Group them into fewer, or check `label` under [server]."
        )


def _positive_index(name: str, classes: list[str], positive: str | None) -> int:
    plain = [_plain(value) for value in classes]
    if positive is None:
        for pair in _SELF_EVIDENT:
            if set(plain) == set(pair):
                return plain.index(pair[1])
        raise ConfigError(
            f"the label {quote(name)} has the classes {quote_some(classes)}. "
            f"Say which is positive, such as positive = {quote(classes[1])} under [server]."
        )
    if positive in classes:
        return classes.index(positive)
    if plain.count(_plain(positive)) == 1:
        return plain.index(_plain(positive))
    raise ConfigError(
        f"positive under [server] is {quote(positive)}, but the classes of {quote(name)} are {quote_some(classes)}."
    )


def _flags(column: pl.Series, positive: str | None) -> Floats:
    values = column.unique().sort().to_list()
    true_words = {_plain(positive)} if positive else {pair[1] for pair in _SELF_EVIDENT}
    false_words = {_plain(value) for value in values} - true_words
    if len(false_words) > 1 or not (positive or false_words <= {pair[0] for pair in _SELF_EVIDENT}):
        raise DataError(
            f"the label {quote(column.name)} holds {quote_some(values)}. Each label of a multilabel task is 0/1, "
            "false/true or no/yes, or has two values of which `positive` under [server] names one."
        )
    return column.is_in([value for value in values if _plain(value) in true_words]).to_numpy().astype(np.float64)


def _plain(value: str) -> str:
    return value.lower().removesuffix(".0").removesuffix(",0")
