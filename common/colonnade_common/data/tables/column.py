"""Reading a column of text as numbers or dates, and refusing what has two readings or none."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.tables.cells import count, quote, unify
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.limits import FEW_VALUES
from colonnade_common.data.tables.reading import Reading
from colonnade_common.data.tables.spellings import DETECTION_LIMIT, MILLISECONDS_A_DAY, floats, matches
from colonnade_common.data.tables.vocabulary import Vocabulary
from colonnade_common.errors import DataError

_ORDERS = ["day first", "month first"]
_END_OF_9999 = 253_402_300_799_999  # which 23:59:59.999999 would be rounded past


@dataclass(frozen=True)
class Column:
    """Each cell is a code into `vocabulary`. `words` arguments are such codes too."""

    source: Source
    name: str
    vocabulary: Vocabulary
    codes: Indices
    lines: Indices
    stored: Floats | None = None  # the cells that the file holds as numbers, and NaN for the rest
    missing: tuple[str, ...] = ()  # in this column only
    halved: Mask | None = None  # by row

    @classmethod
    def of_text(cls, source: Source, text: pl.Series, lines: Indices, stored: Floats | None = None) -> Self:
        cells = text.fill_null("")
        words = cells.unique()
        codes = cells.cast(pl.Enum(words)).to_physical().to_numpy()
        return cls(source, text.name, Vocabulary(words, source.form), codes, lines, stored)

    @cached_property
    def blank(self) -> Mask:
        """By row: missing, if the column holds numbers."""
        words = self.vocabulary.unmeasured
        return (words | self.vocabulary.among(list(self.missing)) if self.missing else words)[self.codes]

    @cached_property
    def absent(self) -> Mask:
        """By row: also the table's codes for missing, which among numbers could be values."""
        return self.blank | self.vocabulary.coded_as_missing[self.codes]

    def at_limits(self, rule: str | None, *, known: bool = False) -> Self:
        """Return the column with `<0.5` and `>90` as numbers, or itself if it has none or there is no `rule`.

        Limits alone, such as `<30` and `>30`, are classes, unless the column is `known` to hold numbers.
        """
        if not rule or not (limited := self.vocabulary.limits[self.codes] & ~self.absent).any():
            return self
        if not known and (limited | self.absent).all():
            return self
        written = self.vocabulary.words.gather(self.codes)
        bare = written.str.replace(DETECTION_LIMIT, "$1").set(pl.Series(self.blank), "")
        halved = limited & matches(written, "^[<≤]") & (rule == "half")
        return replace(self.of_text(self.source, bare.alias(self.name), self.lines, self.stored), halved=halved)

    def as_flags(self) -> Self:
        """Return the column with yes and no as 1 and 0."""
        truths = np.where(self.absent, np.nan, self.vocabulary.truths[self.codes])
        return replace(
            self, stored=truths if self.stored is None else np.where(np.isnan(self.stored), truths, self.stored)
        )

    def relabelled(self, labels: Mapping[str, str]) -> Self:
        """Return the column with `labels` in place of their codes. A word that is itself a label stays."""
        names = set(labels.values())
        if not (labels := {code: label for code, label in labels.items() if code not in names}):
            return self
        written = self.vocabulary.words.gather(self.codes)
        named = unify(written).replace_strict(labels, default=written).alias(self.name)
        return replace(self.of_text(self.source, named, self.lines), missing=self.missing)

    def numbers(self, decimal: str | None, *, strict: bool = True) -> tuple[Floats, Reading]:
        """`decimal` settles what could be read with either mark. Unless `strict`, a word gives NaN."""
        stored = np.full(len(self.codes), np.nan) if self.stored is None else self.stored
        vocabulary, written = self.vocabulary, np.isnan(stored) & ~self.blank
        if not strict:
            written &= vocabulary.numeric[self.codes] & vocabulary.known_unit[self.codes]
        words = np.unique(self.codes[written])
        if not strict and 0 < len(words) <= FEW_VALUES and np.ptp(vocabulary.unit_codes[words]):
            written, words = written & False, words[:0]  # "6 months" beside "1 year" are names
        marks = self._fitting(words, vocabulary.numbers, "number")
        if not decimal and self.source.usually_points and not np.isnan(floats(vocabulary.words.gather(words))).any():
            decimal = "."
        marks = [decimal] if decimal in marks else marks
        if len(unclear := _differing(words, vocabulary.numbers, marks)):
            remedy = self.source.setting("format.decimal", '"," or "."', '--decimal "," or --decimal "."')
            raise self.source.fault(
                f"has {self._first(unclear)}, which could have decimals or thousands. "
                f"To name the decimal mark, {remedy}."
            )
        values = np.where(written, vocabulary.numbers[marks[0]][self.codes], stored)
        if self.halved is not None:
            values = np.where(self.halved & (values > 0), values / 2, values)
        mark = marks[0] if len(marks) == 1 and len(words) else None
        unit = self._unit(written, bare=bool(np.isfinite(stored).any()))
        return values, Reading("number", unit=unit, decimal=mark, separator=self.source.separator if mark else None)

    def dates(self, trained: str | None) -> tuple[Floats, str]:
        """Return milliseconds since 1970 and their form. That of training settles what has two readings."""
        given = self.source.form.date or (trained if trained not in _ORDERS else None)
        readings = {form: self.vocabulary.dates(form) for form in ([given] if given else _ORDERS)}
        words = np.unique(self.codes[~self.absent])
        forms = self._fitting(words, readings, "date")
        forms = [trained] if trained in forms else forms
        if len(unclear := _differing(words, readings, forms)):
            remedy = self.source.setting("format.date", '"%d/%m/%Y"', '--date-format "%d/%m/%Y"')
            raise self.source.fault(
                f"has {self._first(unclear)}, which could have the day or the month first. "
                f'For the day, {remedy}; for the month, "%m/%d/%Y".'
            )
        self._refuse_half_converted(words, readings[forms[0]][words])
        moments = np.minimum(readings[forms[0]][self.codes].round(), _END_OF_9999)
        return np.where(self.absent, np.nan, moments), forms[0] * (len(forms) == 1)

    def _fitting(self, words: Indices, readings: dict[str, Floats], kind: str) -> list[str]:
        failures = {key: np.isnan(values[words]) for key, values in readings.items()}
        if fitting := [key for key, failed in failures.items() if not failed.any()]:
            return fitting
        raise self._stray(words[min(failures.values(), key=np.count_nonzero)], kind)

    def _unit(self, written: Mask, *, bare: bool) -> str:
        """`bare` says that other cells are stored as numbers, and so have no unit."""
        words = self.codes[written & ~self.absent]
        if not len(words):
            return ""
        units = self.vocabulary.unit_codes[words]
        usual = units == np.bincount(units).argmax()
        unit: str = self.vocabulary.units[int(words[usual.argmax()])]
        if len(odd := words[usual if bare and unit else ~usual]):
            raise self.source.fault(
                f"has {self._first(odd)}, where other cells have another unit or none. Write them alike. "
                f"If the column holds categories, {self.source.type_setting(self.name, 'category')}."
            )
        return unit

    def _refuse_half_converted(self, words: Indices, dates: Floats) -> None:
        """A spreadsheet that expects the other order converts the dates that it can, swapped, and leaves the rest."""
        converted = matches(self.vocabulary.words.gather(words), r"^\d{4}-")
        if 5 <= converted.sum() < len(words):
            days = (dates // MILLISECONDS_A_DAY).astype("datetime64[D]")
            if ((days - days.astype("datetime64[M]") < np.timedelta64(12, "D")) == converted).all():
                raise self.source.fault(
                    f"has {self._first(words[converted])}. Only the days up to the 12th have that form, so a "
                    "spreadsheet has probably swapped their day and month. Export the column again from its source."
                )

    def _first(self, words: Indices) -> str:
        """Say where the first of `words` is."""
        row = int(np.isin(self.codes, words).argmax())
        cell = quote(self.vocabulary.words[int(self.codes[row])])
        return f"{cell} at {self.source.unit} {self.lines[row]} in the column {quote(self.name)}"

    def _stray(self, words: Indices, kind: str) -> DataError:
        source, vocabulary, rows = self.source, self.vocabulary, np.isin(self.codes, words)
        first = int(self.codes[rows.argmax()])
        word = quote(vocabulary.words[first])
        more = f" (and {count(int(rows.sum()) - 1, 'more such cell')})" if rows.sum() > 1 else ""
        problem = f"has {self._first(words)}, where a {kind} belongs{more}."
        if kind == "date" and matches(vocabulary.words.gather(words), r"^\d{5}(?:[.,]\d+)?$").all():
            return source.fault(
                f"{problem} That is a spreadsheet's day number. Format the column as dates there, and export it again."
            )
        if kind == "date" and vocabulary.datelike[first]:
            form = "%b-%y" if word[1].isalpha() else "%d/%m/%y"
            setting = source.setting("format.date", f'"{form}"', f'--date-format "{form}"')
            remedy = f"If it is a date, give its form: for example, {setting}."
        elif kind == "number" and vocabulary.limits[first]:
            remedy = f"If it is beyond a detection limit, {source.limits_setting()}."
        elif kind == "number" and vocabulary.bands[first]:
            remedy = "Write one number in place of a range."
        else:
            remedy = (
                f"If it means a missing value, {source.setting('format.missing', f'[{word}]', f'--missing {word}')}."
            )
        return source.fault(
            f"{problem} Correct it. {remedy} If the column holds codes or categories, "
            f"{source.type_setting(self.name, 'category')}. To leave it out, {source.exclude_setting(self.name)}."
        )


def _differing(words: Indices, readings: dict[str, Floats], keys: list[str]) -> Indices:
    differing: Indices = words[readings[keys[0]][words] != readings[keys[-1]][words]]
    return differing
