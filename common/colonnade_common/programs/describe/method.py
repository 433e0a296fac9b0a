"""Table 1: from a party's table to its terms, and from its figures to its lines."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.analysis import MAX_GROUPS, MAX_TIMES
from colonnade_common.config.base import Settings
from colonnade_common.data.fine_bins import MISSING, Cutting, Slots, round_edges, slots_of
from colonnade_common.data.row_marks import OTHER
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.models.legend import MAX_NAME
from colonnade_common.models.owners import revealing_columns
from colonnade_common.models.subset import TOO_FEW
from colonnade_common.programs.describe.curves import presented
from colonnade_common.programs.describe.information import of_counts
from colonnade_common.programs.describe.lines import Line, Statistic
from colonnade_common.programs.describe.program import (
    CURVES,
    INFORMING,
    MAX_LEVELS,
    MAX_NUMBERS,
    REFUSED,
    REMEDY,
    Describe,
    Terms,
)
from colonnade_common.programs.statistics import Brought, Grouping, Held
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.tasks.follow_up import FollowUp
from colonnade_common.tasks.task import Task

Plan = Describe

ABSENT = "(absent)"
_OTHER_LEVELS = "(suppressed)"
_FEWEST_IN_A_CLASS = 10
_PEOPLE_A_POINT, _MOST_POINTS = 15, 12
_QUARTILES: tuple[Statistic, ...] = "lower_quartile", "median", "upper_quartile"
_DECILES = 10
_PLACES = 5  # below the first digit of a deviation

_Name = Annotated[str, Field(max_length=MAX_NAME)]


class _Column(Settings):
    """One of numbers is put in as (cell − `centre`) / `scale`. The centre is rounded, to be nobody's cell."""

    name: _Name
    centre: float = 0
    scale: float = Field(1, gt=0)
    step: float = Field(1, gt=0)  # to which its quartiles are rounded
    levels: list[_Name | None] | None = None  # none stands for the missing cells


class _Key(Settings):
    columns: list[_Column]
    cuttings: list[Cutting] | None = None  # of the columns of numbers, if the job wants information values


def group(task: Task, classes: Sequence[str], labels: Floats) -> Grouping:
    members, everyone = task.members(labels), np.ones((len(labels), 1))
    # Where classes overlap, their cells could be subtracted. Where nobody is censored, there is one class.
    if (members.sum(axis=1) != 1).any() or members.all(axis=0).any():
        return Grouping(everyone, [])
    if members.sum(axis=0).min() < _FEWEST_IN_A_CLASS:
        note = f"A class has fewer than {_FEWEST_IN_A_CLASS} rows, so there are no figures by class."
        return Grouping(everyone, list(classes), [note])
    return Grouping(np.hstack([everyone, members]), list(classes))


def times(task: Task, labels: Floats, groups: int) -> list[float]:
    """Return round times, as many as the events allow, up to that at which the groups are likely to get small."""
    if task.by_row:
        return []
    own, each = FollowUp.of(labels), _PEOPLE_A_POINT * max(groups, 1)
    last = float(np.sort(own.times)[-min(each, len(labels))])
    first = max(float(own.entries.min()), 0)
    if last <= first or own.events.sum() < _PEOPLE_A_POINT:
        return []
    count = min(max(int(own.events.sum()) // each, 3), _MOST_POINTS)
    place = _first_place(wanted := max(last - first, last / 1000) / count)
    step = place * next(factor for factor in (1, 2, 2.5, 5, 10) if place * factor >= 0.75 * wanted)
    return [float(f"{step * at:.12g}") for at in range(int(first / step) + 1, int(last / step) + 1)][:MAX_TIMES]


def hold(table: Brought) -> Held:
    """Dates are left out."""
    cells = [column for column in table.features if type_of(column.dtype) != "date"]
    weights = np.ones(table.features.height or int(table.order.max(initial=0)) + 1)
    weights[-1] = table.absent_rows or 1
    rare_rows, columns, numbers, kinds, levels = max(table.marking.rare_rows, RARE_ROWS), [], [], [], list[list[Mask]]()
    of_numbers, of_levels = list[bool](), list[bool]()
    for column in cells:
        if type_of(column.dtype) == "number" and column.drop_nulls().n_unique() > 2:
            described, standard, marks = _numbers(column, weights)
            numbers.append(standard)
            kinds.append(marks)
            of_numbers.append(column.drop_nulls().n_unique() <= MAX_GROUPS and _divides(column, table))
        else:
            described, marks = _levels(column, weights, rare_rows)
            levels.append(marks)
            of_levels += [_divides(column, table)] * len(marks)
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
    standard = matrix(numbers, np.float64)[table.order] * somebody
    steps = standard * [own.scale / own.step for own in columns if own.levels is None]
    measured = (column for column, own in zip(cells, columns, strict=True) if own.levels is None)
    binned = [_in_bins(column, table.edges, rare_rows) for column in measured] if table.edges is not None else []
    terms = Terms(
        standard,
        marks[table.order] & somebody,
        np.repeat(np.arange(len(levels)), [len(own) for own in levels]),
        _revealing(shown.repeat(weights.clip(max=rare_rows).astype(int), axis=0)),
        np.array(2 * of_numbers + of_levels, np.bool_),
        np.where(matrix(present, np.bool_)[table.order] & somebody, steps, np.nan),
        table.marking,
        np.where(somebody, matrix([slots for _, slots in binned], np.uint8)[table.order], MISSING).astype(np.uint8),
    )
    key = _Key(columns=columns, cuttings=None if table.edges is None else [cutting for cutting, _ in binned])
    return Held(terms, len(numbers), len(by_level), key.model_dump_json(), len(binned))


def _in_bins(column: pl.Series, edges: Mapping[str, Sequence[float]], rare_rows: int) -> tuple[Cutting, Slots]:
    values = column.cast(pl.Float64).to_numpy()
    own = [*edges.get(column.name, ())] or round_edges(values, _DECILES, least=rare_rows)
    return Cutting(name=column.name[:MAX_NAME], edges=own), slots_of(values, own)


def _divides(column: pl.Series, table: Brought) -> bool:
    """Whether the groups are this party's, and each value of the column lies in only one."""
    if not (sizes := table.marking.counts.cells):
        return False
    held = table.order >= 0
    groups = table.marking.marks[held, -sizes[0] :].argmax(axis=1)
    pairs = pl.DataFrame({"value": column.gather(table.order[held]), "group": groups})
    return pairs.n_unique() == pairs["value"].n_unique()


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
    return (
        _Column(name=column.name[:MAX_NAME], centre=centre, scale=scale, step=step / 10),
        shifted / scale,
        [present, *varied],
    )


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


def present(
    keys: Mapping[str, str], figures: Mapping[str, Floats], titles: Sequence[str], times: Sequence[float] = ()
) -> dict[str, Any]:
    """An empty group is left out. So is that of the rows without a level, unless it has a size."""
    if REFUSED in figures:
        raise ConfigError(TOO_FEW, public="stopped the job, since its condition chooses too few people or too many.")
    # Where a class is too small, there are only the overall figures.
    tables = {
        party: np.pad(own, ((0, 0), (0, 1 + len(titles) - own.shape[1])), constant_values=np.nan)
        for party, own in figures.items()
        if party != CURVES and not party.startswith(INFORMING)
    }
    sizes = np.fmax.reduce([np.full(1 + len(titles), np.nan), *(own[0] for own in tables.values())])
    kept = [0, *(at for at, title in enumerate(titles, 1) if sizes[at] > 0 or (sizes[at] and title != OTHER))]
    lines = {party: [*_lines(_Key.model_validate_json(keys[party]), own[:, kept])] for party, own in tables.items()}
    counts = [None if size is None else int(size) for size in _cells(sizes)]
    found: dict[str, Any] = {
        "described": counts[0],
        "classes": [titles[at - 1] for at in kept[1:]],
        "class_sizes": [counts[at] for at in kept[1:]],
        "table_one": {party: [line.model_dump() for line in own] for party, own in lines.items()},
    }
    informing = {
        party: dict(_information(key, own, lines[party], figures.get(INFORMING + party)))
        for party, own in tables.items()
        if (key := _Key.model_validate_json(keys[party])).cuttings is not None and len(kept) == 3
    }
    found |= {"information_value": informing} if informing else {}
    if CURVES in figures:
        found["kaplan_meier"] = presented(
            figures[CURVES], times, ["Overall", *titles], counts[: figures[CURVES].shape[1] // 3]
        )
    return found


def _information(
    key: _Key, figures: Floats, lines: Sequence[Line], opened: Floats | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """That of a column of levels comes from its shown counts, or it would give the others. Those make one bin."""
    if opened is not None:
        for cutting, value in zip(key.cuttings or (), _cells(opened), strict=True):
            yield cutting.name, {"value": value, "edges": cutting.edges}
    sizes, absent = figures[:2, 1:]
    for name in (column.name for column in key.columns if column.levels is not None):
        shown = [own for own in lines if own.column == name and None not in own.values]
        missing = absent + sum(np.array(own.values[1:]) for own in shown if own.statistic == "missing")
        bins = np.array([missing, *(own.values[1:] for own in shown if own.statistic == "count")], np.float64)
        yield name, {"value": round(of_counts(np.vstack([bins, sizes - bins.sum(axis=0)])), 6) if shown else None}


def _lines(key: _Key, figures: Floats) -> Iterator[Line]:
    count = sum(column.levels is None for column in key.columns)
    if len(figures) != 2 + 6 * count + sum(len(column.levels or ()) for column in key.columns):
        raise ValueError("The key does not fit the figures.")
    figures, middles = np.split(figures, [len(figures) - 3 * count])
    (sizes, absent), means, variances, missing, levels = np.split(figures, 2 + count * np.arange(4))
    numbers = zip(means, variances, missing, middles.reshape(count, 3, len(sizes)), strict=True)
    counts = iter(levels)

    def line(
        column: str, statistic: Statistic, values: Floats, level: str = "", difference: float | None = None
    ) -> Line:
        return Line(column=column, level=level, statistic=statistic, values=_cells(values), difference=difference)

    if absent[0] > 0:
        yield line(ABSENT, "count", absent, "no record at this party")
    for column in key.columns:
        if column.levels is None:
            mean, variance, lacking, middle = next(numbers)
            deviation = column.scale * np.sqrt(variance)
            places = _PLACES - math.floor(math.log10(np.nanmin([*deviation, column.scale])))
            yield line(
                column.name,
                "mean",
                (column.centre + column.scale * mean).round(places),
                "",
                _difference(mean, variance),
            )
            yield line(column.name, "deviation", deviation.round(places))
            for statistic, steps in zip(_QUARTILES, middle, strict=True):
                yield line(
                    column.name, statistic, (column.centre + column.step * steps).round(-round(math.log10(column.step)))
                )
            yield from [line(column.name, "missing", lacking)] * bool(lacking[0] != 0)
            continue
        found = list(zip(column.levels, counts, strict=False))
        for level, values in sorted(found, key=lambda entry: (entry[0] in (None, _OTHER_LEVELS), entry[0] or "")):
            shares = values / (sizes - absent).clip(1)
            difference = _difference(shares, shares * (1 - shares))
            yield line(column.name, "missing" if level is None else "count", values, level or "", difference)


def _difference(means: Floats, variances: Floats) -> float | None:
    """Return the largest standardised difference between two groups: over the root of their mean variance."""
    with np.errstate(all="ignore"):
        pairs = np.abs(means[1:, None] - means[1:]) / np.sqrt((variances[1:, None] + variances[1:]) / 2)
    return round(float(pairs.max()), 4) if len(pairs) > 1 and np.isfinite(pairs).all() else None


def _cells(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
