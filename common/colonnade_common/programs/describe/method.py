"""Table 1: from a party's table to its terms, and from its figures to its lines."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.base import Settings
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.errors import DataError
from colonnade_common.models.legend import MAX_NAME
from colonnade_common.models.owners import revealing_columns
from colonnade_common.programs.describe.lines import Line, Statistic
from colonnade_common.programs.describe.program import MAX_LEVELS, MAX_NUMBERS, REMEDY, Describe, Terms
from colonnade_common.programs.statistics import Brought, Grouping, Held
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.tasks.task import Task

Plan = Describe

ABSENT = "(absent)"
_OTHER_LEVELS = "(suppressed)"
_FEWEST_IN_A_CLASS = 10
_PLACES = 5  # below the first digit of a deviation

_Name = Annotated[str, Field(max_length=MAX_NAME)]


class _Column(Settings):
    """One of numbers is put in as (cell − `centre`) / `scale`. The centre is rounded, to be nobody's cell."""

    name: _Name
    centre: float = 0
    scale: float = Field(1, gt=0)
    levels: list[_Name | None] | None = None  # none stands for the missing cells


class _Key(Settings):
    columns: list[_Column]


def group(task: Task, classes: Sequence[str], labels: Floats) -> Grouping:
    members, everyone = task.members(labels), np.ones((len(labels), 1))
    # Where classes overlap, their cells could be subtracted. Where nobody is censored, there is one class.
    if (members.sum(axis=1) != 1).any() or members.all(axis=0).any():
        return Grouping(everyone, [])
    if members.sum(axis=0).min() < _FEWEST_IN_A_CLASS:
        note = f"A class has fewer than {_FEWEST_IN_A_CLASS} rows, so there are no figures by class."
        return Grouping(everyone, list(classes), [note])
    return Grouping(np.hstack([everyone, members]), list(classes))


def hold(table: Brought) -> Held:
    """Dates are left out."""
    cells = [column for column in table.features if type_of(column.dtype) != "date"]
    weights = np.ones(table.features.height or int(table.order.max(initial=0)) + 1)
    weights[-1] = table.absent_rows or 1
    rare_rows, columns, numbers, kinds, levels = max(table.rare_rows, RARE_ROWS), [], [], [], list[list[Mask]]()
    for column in cells:
        if type_of(column.dtype) == "number" and column.drop_nulls().n_unique() > 2:
            described, standard, marks = _numbers(column, weights)
            numbers.append(standard)
            kinds.append(marks)
        else:
            described, marks = _levels(column, weights, rare_rows)
            levels.append(marks)
        columns.append(described)
    by_level = [marks for own in levels for marks in own]
    if len(numbers) > MAX_NUMBERS or len(by_level) > MAX_LEVELS:
        message = f"has more than Table 1 takes: {MAX_NUMBERS:,} columns of numbers, or {MAX_LEVELS:,} levels. {REMEDY}"
        raise DataError(f"this party {message}", public=message)

    def matrix(parts: Sequence[Any], kind: type) -> Any:
        return np.array(parts, kind).reshape(len(parts), len(weights)).T

    present, *varied = ([marks[k] for marks in kinds] for k in range(3))
    counted = [*(~marks for marks in present), *by_level]
    # A level that too few have is never shown, so it gives nothing away in a mix.
    shown = matrix([*numbers, *(marks * (weights @ marks >= rare_rows) for marks in counted)], np.float64)
    marks = matrix([weights > 0, *present, *varied[0], *varied[1], *by_level], np.bool_)
    somebody = (table.order >= 0)[:, None]
    terms = Terms(
        matrix(numbers, np.float64)[table.order] * somebody,
        marks[table.order] & somebody,
        np.repeat(np.arange(len(levels)), [len(own) for own in levels]),
        _revealing(shown.repeat(weights.clip(max=rare_rows).astype(int), axis=0)),
        rare_rows,
    )
    return Held(terms, len(numbers), len(by_level), _Key(columns=columns).model_dump_json())


def _numbers(column: pl.Series, weights: Floats) -> tuple[_Column, Floats, list[Mask]]:
    values, present = column.to_numpy().astype(np.float64), column.is_not_null().to_numpy()
    distinct, counts = np.unique(values[present], return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")]
    step = _first_place(float(np.median(np.abs(distinct - np.median(distinct))))) / 10
    centre = round(float(np.median(values[present])) / step) * step
    shifted = np.nan_to_num(values - centre)
    largest = float(np.abs(shifted).max())
    spread = largest * math.sqrt(weights @ (shifted / largest) ** 2 / weights.sum())
    scale = math.ceil(spread / _first_place(spread)) * _first_place(spread)
    varied = [present & ~np.isin(values, commonest[:count]) for count in (1, 2)]
    return _Column(name=column.name[:MAX_NAME], centre=centre, scale=scale), shifted / scale, [present, *varied]


def _first_place(value: float) -> float:
    return 10.0 ** math.floor(math.log10(value))


def _levels(column: pl.Series, weights: Floats, rare_rows: int) -> tuple[_Column, list[Mask]]:
    """A level that few have may be one person's cell, so such levels become one, without their names."""
    words = column.cast(pl.String)
    words = words.str.strip_suffix(".0") if type_of(column.dtype) == "number" else words
    sizes = pl.DataFrame({"level": words, "rows": weights}).group_by("level").sum()
    common = sizes.filter((pl.col("rows") >= rare_rows) | pl.col("level").is_null())
    names = common.sort("rows", "level")["level"].to_list()[-MAX_LEVELS - 1 :]
    marks = [words.eq_missing(name).to_numpy() for name in names]
    if len(names) < len(sizes):
        names, marks = [_OTHER_LEVELS, *names], [~np.any([np.zeros(len(words), np.bool_), *marks], axis=0), *marks]
    return _Column(name=column.name[:MAX_NAME], levels=[name and name[:MAX_NAME] for name in names]), marks


def _revealing(terms: Floats) -> Mask:
    """Mark the terms that, alone or mixed, single out a row. Their sums by class would give that row's class."""
    deviations = terms.std(axis=0)
    factor = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    # Shifted, since a cell of exactly 0 would count as a missing one.
    return revealing_columns(terms + math.pi, terms.mean(axis=0) + math.pi, factor) if terms.size else factor > 0


def present(keys: Mapping[str, str], figures: Mapping[str, Floats], titles: Sequence[str]) -> dict[str, Any]:
    tables, sizes = {}, list[float | None]()
    for party, own in figures.items():
        # Where a class is too small, there are only the overall figures.
        own = np.pad(own, ((0, 0), (0, 1 + len(titles) - own.shape[1])), constant_values=np.nan)
        tables[party] = [line.model_dump() for line in _lines(_Key.model_validate_json(keys[party]), own)]
        sizes = _cells(own[0, 1:])
    return {"classes": list(titles), "class_sizes": [size and int(size) for size in sizes], "table_one": tables}


def _lines(key: _Key, figures: Floats) -> Iterator[Line]:
    count = sum(column.levels is None for column in key.columns)
    if len(figures) != 2 + 3 * count + sum(len(column.levels or ()) for column in key.columns):
        raise ValueError("The key does not fit the figures.")
    (_, absent), means, variances, missing, levels = np.split(figures, 2 + count * np.arange(4))
    numbers, counts = zip(means, variances, missing, strict=True), iter(levels)

    def line(column: str, statistic: Statistic, values: Floats, level: str = "") -> Line:
        return Line(column=column, level=level, statistic=statistic, values=_cells(values))

    if absent[0]:
        yield line(ABSENT, "count", absent, "no record at this party")
    for column in key.columns:
        if column.levels is None:
            mean, variance, lacking = next(numbers)
            deviation = column.scale * np.sqrt(variance)
            places = _PLACES - math.floor(math.log10(np.nanmin([*deviation, column.scale])))
            yield line(column.name, "mean", (column.centre + column.scale * mean).round(places))
            yield line(column.name, "deviation", deviation.round(places))
            yield from [line(column.name, "missing", lacking)] * bool(lacking[0] != 0)
            continue
        found = list(zip(column.levels, counts, strict=False))
        for level, values in sorted(found, key=lambda entry: (entry[0] in (None, _OTHER_LEVELS), entry[0] or "")):
            yield line(column.name, "missing", values) if level is None else line(column.name, "count", values, level)


def _cells(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
