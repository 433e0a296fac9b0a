"""From a scanned column to a feature: numbers, dates or categories, or nothing."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats
from colonnade_common.data.tables.cells import count, describe_merged, numeric_codes, quote, respellings
from colonnade_common.data.tables.column import Column
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.inference import identifies_rows, infer_type, is_free_text
from colonnade_common.data.tables.limits import MAX_CATEGORIES, MAX_OUTPUTS
from colonnade_common.data.tables.placeholders import (
    cells_of,
    find_placeholders,
    new_placeholders,
    ordinary_codes,
    placeholder_dates,
)
from colonnade_common.data.tables.reading import Reading
from colonnade_common.data.tables.scan import Scan
from colonnade_common.data.tables.value_labels import ValueLabels
from colonnade_common.data.tables.vocabulary import Vocabulary

_Feature = tuple[pl.Series | None, Reading]


class FeatureReader:
    """Reads the features of one scan. `missing` has the spellings that hold in one column, by position."""

    def __init__(self, source: Source, scan: Scan, missing: Mapping[int, list[str]], notes: list[str]) -> None:
        self._source, self._scan, self._missing, self._notes = source, scan, missing, notes
        self._vocabulary = Vocabulary(scan.vocabulary, source.form)
        self._table_codes = numeric_codes(source.form.missing)
        self._real_codes = numeric_codes(source.form.not_missing)
        self._outputs = 0
        self.labels = ValueLabels(source, missing, notes)

    def for_training(self, position: int, name: str, declared: str | None, *, keyless: bool) -> _Feature:
        """The feature is None if the column is left out."""
        source = self._source
        if position in self._scan.numbers:
            values, reading = self._plain_numbers(position)
        else:
            column = self._column(position, name)
            stated = declared or source.stored_type(position)
            measured = column.at_limits(source.form.detection_limits, known=stated == "number")
            reading = Reading(stated) if stated else infer_type(measured)
            if reading.type == "category":
                if not stated:
                    self._note_limits(column)
                elif not declared:
                    self.labels.note_lacking(position, name)
                reading = replace(reading, labels=[[*pair] for pair in source.labels_by_text(position).items()])
                return self._trained_categories(column, reading, declared=declared is not None)
            if reading.type == "date":
                return self._dates(column, None, local=False)
            values, reading = measured.numbers(self._scan.decimal)
            reading = replace(reading, limits=source.form.detection_limits or "") if measured is not column else reading
        values, reading = self.without_missing(position, name, self._finite(name, values), reading)
        if declared:
            self.labels.settle(name)
        if not declared and np.isnan(values).all():
            return None, Reading("left out", why="empty")
        if not (declared or reading.unit or reading.why) and identifies_rows(
            name, values, keyless=keyless, first=not position
        ):
            self._notes.append(
                f"Left out the column {quote(name)}, which looks like a row number or an ID. "
                f"If it is a feature, {self._source.type_setting(name, 'number')}."
            )
            return None, Reading("left out", why="a row number or an ID")
        return _series(name, values), reading

    def local_dates(self, position: int, name: str) -> _Feature:
        """In training, the dates of events or cases. In UTC, midnight in Berlin would fall on the day before."""
        return self._dates(self._column(position, name), None, local=True)

    def for_scoring(self, position: int, name: str, trained: Reading) -> _Feature:
        """Nothing is inferred, so that a row is read alike in every batch."""
        if position in self._scan.numbers:
            values, reading = self._plain_numbers(position)
        elif trained.type == "category":
            return self._categories(self._column(position, name).relabelled(dict(trained.labels))), trained
        elif trained.type == "date":
            return self._dates(self._column(position, name), trained, local=trained.local)
        else:
            # A file with another separator comes from another program, which may have another decimal mark.
            mark = trained.decimal if trained.separator == self._source.separator else None
            column = self._column(position, name)
            column = column.at_limits(trained.limits or self._source.form.detection_limits, known=True)
            column = column.as_flags() if trained.span == [0, 1] else column
            values, reading = column.numbers(self._scan.decimal or mark)
        codes = [code for code in self._table_codes if code not in trained.real]
        codes += [
            *trained.missing,
            *numeric_codes(self._missing.get(position, ())),
            *self.labels.missing_codes(position),
        ]
        values = self._finite(name, values)
        values = np.where(cells_of(values, codes), np.nan, values) if codes else values
        if trained.span:
            values = self._without_placeholders(
                name, values, self._unreal(new_placeholders(values, trained.span), values)
            )
        return _series(name, values), reading

    def without_missing(self, position: int, name: str, values: Floats, reading: Reading) -> tuple[Floats, Reading]:
        """Blank the numbers that the settings call missing, and those that clearly are."""
        source, own = self._source, numeric_codes(self._missing.get(position, ()))
        real = (
            [code for code in ordinary_codes(values, self._table_codes) if code not in own] if self._table_codes else []
        )
        named = self.labels.missing_codes(position)
        if codes := [*own, *named, *(code for code in self._table_codes if code not in real)]:
            values = np.where(cells_of(values, codes), np.nan, values)
        for code in real:
            self._notes.append(
                f"Kept {code:.10g} as a value in the column {quote(name)}, where it lies among the others. "
                f"If it is missing there too, {source.missing_setting(name, code)}."
            )
        labelled = self.labels.check(position, name, values)
        clear, doubtful = (
            [code for code in self._unreal(found, values) if code not in [*real, *labelled]]
            for found in find_placeholders(values)
        )
        if doubtful:
            line = self._scan.lines[cells_of(values, doubtful[:1]).argmax()]
            raise source.fault(
                f"has {doubtful[0]:.10g} at {source.unit} {line} in the column {quote(name)}, far from its other "
                f"values. If it means a missing value, {source.missing_setting(name, doubtful[0])}. "
                f"If it is real, {self._real_setting(doubtful[0])}."
            )
        values = self._without_placeholders(name, values, clear)
        if position in source.stored_as_seconds:
            self._notes.append(f"Read the column {quote(name)} as a duration or a time of day, in seconds.")
            reading = replace(reading, why="a duration, in seconds")
        return values, replace(reading, missing=[*named, *clear], real=real) if named or clear or real else reading

    def _note_limits(self, column: Column) -> None:
        if (measured := column.at_limits("limit")) is not column and infer_type(measured).type == "number":
            self._notes.append(
                f"The column {quote(column.name)} has limits among its numbers, and was not read as a quantity. "
                f"If they are detection limits, {self._source.limits_setting()}."
            )

    def _unreal(self, codes: list[float], values: Floats) -> list[float]:
        """Return the `codes` that `not_missing` does not list, at the precision of `values`."""
        return [code for code in codes if code not in np.array(self._real_codes, values.dtype).tolist()]

    def _without_placeholders(self, name: str, values: Floats, codes: list[float]) -> Floats:
        for code in codes:
            cells = cells_of(values, [code])
            values = np.where(cells, np.nan, values)
            self._notes.append(
                f"Took {code:g} as missing in the column {quote(name)} ({count(int(cells.sum()), 'cell')}). "
                f"If it is real, {self._real_setting(code)}."
            )
        return values

    def _real_setting(self, code: float) -> str:
        return self._source.setting("format.not_missing", f'["{code:.10g}"]', f"--not-missing={code:.10g}")

    def _column(self, position: int, name: str) -> Column:
        scan, stored = self._scan, self._source.stored_numbers(position)
        missing = tuple(self._missing.get(position, ()))
        return Column(self._source, name, self._vocabulary, scan.codes[position], scan.lines, stored, missing)

    def _plain_numbers(self, position: int) -> tuple[Floats, Reading]:
        mark = self._scan.decimal if position not in self._source.stored_as_numbers else None
        return self._scan.numbers[position], Reading("number", decimal=mark, separator=mark and self._source.separator)

    def _finite(self, name: str, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            values = values.astype(self._scan.precision, copy=False)
        if (infinite := np.isinf(values)).any():
            raise self._source.fault(
                f"has an infinite or too large number at {self._source.unit} {self._scan.lines[infinite.argmax()]} "
                f"in the column {quote(name)}. Correct it or leave it blank."
            )
        return values

    def _dates(self, column: Column, trained: Reading | None, *, local: bool) -> _Feature:
        values, form = column.dates(trained.date if trained else None)
        if local:
            values += column.vocabulary.offsets[column.codes]
        span = trained.span if trained else []
        found = placeholder_dates(values, span, epoch=local) if span or not trained else []
        if found := [moment for moment in found if _day(moment) not in self._source.form.not_missing]:
            days = list(dict.fromkeys(map(_day, found)))
            real = self._source.setting("format.not_missing", f'["{days[0]}"]', f"--not-missing {days[0]}")
            self._notes.append(
                f"Took {', '.join(days[:8])} as missing in the column {quote(column.name)}. If it is real, {real}."
            )
        values[cells_of(values, found)] = np.nan
        dates = _series(column.name, values).cast(pl.Int64).cast(pl.Datetime("ms"))
        return dates, Reading("date", date=form, local=local)

    def _categories(self, column: Column) -> pl.Series:
        cells = column.vocabulary.categories.gather(column.codes).alias(column.name)
        if column.missing:
            return cells.scatter(np.flatnonzero(column.vocabulary.among(list(column.missing))[column.codes]), None)
        return cells

    def _trained_categories(self, column: Column, reading: Reading, *, declared: bool) -> _Feature:
        source, name, vocabulary = self._source, column.name, self._vocabulary
        codes = vocabulary.category_codes[column.codes]
        if column.missing:
            codes[vocabulary.among(list(column.missing))[column.codes]] = -1
        present = np.flatnonzero(codes >= 0)
        _, first, repeats = np.unique(codes[present], return_index=True, return_counts=True)
        distinct, merged = len(first), dict[str, str]()
        if distinct <= 2 * MAX_CATEGORIES:
            words = [vocabulary.categories[code] for code in column.codes[present[first]].tolist()]
            merged, doubtful = respellings(dict(zip(words, repeats.tolist(), strict=True)))
            distinct -= len(merged)
        if not declared and is_free_text(distinct, len(present)):
            usable = distinct <= MAX_CATEGORIES and distinct < len(present)
            remedies = f" If they are categories, {source.type_setting(name, 'category')}." if usable else ""
            remedies += f" If they are quantities, {source.type_setting(name, 'number')}." if reading.why else ""
            why = reading.why or "free text"
            self._notes.append(
                f"Left out the column {quote(name)} as {why}: it has {distinct:,} different values.{remedies}"
            )
            return None, Reading("left out", why=why)
        if not declared and not distinct:
            return None, Reading("left out", why="empty")
        self._check_limits(name, distinct)
        if reading.why.startswith("codes"):
            self._notes.append(
                f"Read the column {quote(name)} as categories, because it has {reading.why}. "
                f"If it holds quantities, {source.type_setting(name, 'number')}."
            )
        if doubtful:
            self._notes.append(
                f"The column {quote(name)} has both {' and '.join(map(quote, sorted(doubtful[0])))}, which "
                "count as different values. If they mean the same, spell them alike."
            )
        cells = self._categories(column)
        if merged:
            self._notes.append(f"Read {describe_merged(merged)} in the column {quote(name)}.")
            cells = cells.cast(pl.String).replace(merged).cast(cells.dtype)
        return cells, reading

    def _check_limits(self, name: str, categories: int) -> None:
        if categories > MAX_CATEGORIES:
            raise self._source.fault(
                f"has {categories:,} categories in the column {quote(name)}, and the limit is {MAX_CATEGORIES:,}. "
                "Group them into fewer, or leave the column out."
            )
        self._outputs += 1 if categories == 2 else categories
        if self._outputs > MAX_OUTPUTS:
            raise self._source.fault(
                f"has more than {MAX_OUTPUTS:,} categories in all, which is the limit. Leave some columns out."
            )


def _series(name: str, values: Floats) -> pl.Series:
    return pl.Series(name, values, nan_to_null=bool(np.isnan(values).any()))


def _day(milliseconds: float) -> str:
    return str(np.datetime64(int(milliseconds), "ms").astype("M8[D]"))
