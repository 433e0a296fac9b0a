"""Deciding whether a column holds numbers, dates, categories or free text, and refusing to guess."""

import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.tables.cells import count, missing_words, quote, trim, unify
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.limits import MAX_CATEGORIES, MAX_INFERRED_CATEGORIES
from colonnade_common.data.tables.scan import Scan
from colonnade_common.data.tables.spellings import look_like_dates, read_dates, read_dates_as, read_numbers, read_units
from colonnade_common.errors import DataError

_FEW = 20


def near_spellings(name: str, values: Iterable[str]) -> list[str]:
    """Return a note if two values differ only in case or a full stop. They stay apart: `Aa` and `aa` are genotypes."""
    seen: dict[str, str] = {}
    for value in sorted(values):
        first = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
        if first != value:
            return [
                f"The column {quote(name)} has both {quote(first)} and {quote(value)}, which count as different "
                "values. If they mean the same, spell them alike."
            ]
    return []


class Typist:
    """Types the columns of one scan. Each distinct spelling is parsed once, however many cells hold it."""

    def __init__(self, source: Source, scan: Scan) -> None:
        self._source = source
        self._scan = scan
        self.notes: list[str] = []
        self.empty: list[str] = []

    def column(self, position: int, name: str, kind: str | None) -> pl.Series | None:
        """Return the column as `kind`, or as what it seems to be. None means that it is left out."""
        if position in self._scan.numbers:
            return self._finish_numbers(name, self._scan.numbers[position], kind)
        codes = self._scan.codes[position]
        words, repeats = np.unique(codes, return_counts=True)
        measured = ~self._unmeasured[words]
        chosen = kind or self._infer(words[measured], repeats[measured])
        if chosen == "number":
            return self._finish_numbers(name, self._numbers(name, codes, words[measured]), kind)
        if chosen == "date":
            return self._dates(name, codes, words[measured])
        return self._category(name, codes, words, repeats, declared=kind is not None)

    @cached_property
    def _written(self) -> pl.Series:
        return trim(self._scan.vocabulary).str.normalize("NFKC")

    @cached_property
    def _unmeasured(self) -> Mask:
        missing = missing_words(self._source.form, among_numbers=True)
        return trim(self._scan.vocabulary).is_in(missing).to_numpy()

    @cached_property
    def _by_mark(self) -> dict[str, Floats]:
        return {mark: read_numbers(self._written, mark) for mark in self._source.form.decimal or ".,"}

    @cached_property
    def _units(self) -> Indices:
        return read_units(self._written)

    @cached_property
    def _numeric(self) -> Mask:
        return np.asarray(np.isfinite(list(self._by_mark.values())).any(axis=0))

    @cached_property
    def _datelike(self) -> Mask:
        datelike = look_like_dates(self._written)
        return datelike | np.isfinite(self._by_order["set"]) if self._source.form.date else datelike

    @cached_property
    def _by_order(self) -> dict[str, Floats]:
        form = self._source.form.date
        if form is None:
            return {order: read_dates(self._written, day_first=order == "day") for order in ("day", "month")}
        try:
            dates = read_dates_as(self._written, form)
        except pl.exceptions.PolarsError:
            raise self._source.fault(f'cannot be read with the date format {quote(form)}. Try "%d/%m/%Y".') from None
        day_first = form.find("%d") < form.find("%m") if "%d" in form and "%m" in form else None
        return {"set": np.where(np.isnan(dates), read_dates(self._written, day_first=day_first), dates)}

    @cached_property
    def _categories(self) -> pl.Series:
        word = pl.first()
        answer = word.str.to_lowercase()
        frame = unify(trim(self._scan.vocabulary)).to_frame()
        frame = frame.select(
            pl.when(word.is_in(missing_words(self._source.form)))
            .then(None)
            .when(answer.is_in(["true", "false", "yes", "no"]))
            .then(answer)
            .otherwise(word)
        )
        return frame.to_series().cast(pl.Categorical(pl.Categories.random()))

    @cached_property
    def _category_codes(self) -> Indices:
        return self._categories.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()

    def _infer(self, words: Indices, repeats: Indices) -> str:
        """A column that is mostly numbers or dates is taken as such, so that its stray words get reported."""
        cells = repeats.sum()
        for kind, fits in (("number", self._numeric[words]), ("date", self._datelike[words])):
            share, strays = repeats[fits].sum() / max(cells, 1), np.count_nonzero(~fits)
            if share >= 0.9 or (share >= 0.5 and strays <= _FEW) or (np.count_nonzero(fits) > _FEW and strays <= 3):
                return kind
        return "category" if cells else "number"

    def _first(self, name: str, codes: Indices, words: Indices) -> str:
        """Say where the first of `words` is."""
        row = int(np.isin(codes, words).argmax())
        cell = quote(self._scan.vocabulary[int(codes[row])].strip())
        return f"{cell} at {self._source.unit} {self._scan.lines[row]} in the column {quote(name)}"

    def _stray(self, name: str, codes: Indices, words: Indices, kind: str) -> DataError:
        source = self._source
        word = quote(self._scan.vocabulary[int(codes[np.isin(codes, words).argmax()])].strip())
        others = int(np.isin(codes, words).sum()) - 1
        remedies = [
            f"If it means a missing value, {source.setting('format.missing', f'[{word}]', f'--missing {word}')}."
        ]
        if kind == "date":
            form = source.setting("format.date", '"%d/%m/%y"', '--date-format "%d/%m/%y"')
            remedies.append(f"If it is a date, give its form: for example, {form}.")
        remedies.append(f"If the column holds categories, {source.type_setting(name, 'category')}.")
        more = f" (and {count(others, 'more such cell')})" if others else ""
        return source.fault(
            f"has {self._first(name, codes, words)}, where a {kind} belongs{more}. Correct it. {' '.join(remedies)}"
        )

    def _only_reading(
        self,
        name: str,
        codes: Indices,
        words: Indices,
        readings: dict[str, Floats],
        kind: str,
        doubt: Callable[[], str],
    ) -> Floats:
        """Return the cells under the reading that fits them all, and refuse if none does or two disagree."""
        failures = {key: np.isnan(values[words]) for key, values in readings.items()}
        fitting = [key for key, failed in failures.items() if not failed.any()]
        if not fitting:
            raise self._stray(name, codes, words[min(failures.values(), key=np.count_nonzero)], kind)
        if self._scan.decimal in fitting:
            fitting = [self._scan.decimal]
        differing = words[readings[fitting[0]][words] != readings[fitting[-1]][words]]
        if len(differing):
            raise self._source.fault(f"has {self._first(name, codes, differing)}, {doubt()}")
        return np.where(self._unmeasured[codes], np.nan, readings[fitting[0]][codes])

    def _numbers(self, name: str, codes: Indices, words: Indices) -> Floats:
        def doubt() -> str:
            remedy = self._source.setting("format.decimal", '"," or "."', '--decimal "," or --decimal "."')
            return f"which could have decimals or thousands. To name the decimal mark, {remedy}."

        values = self._only_reading(name, codes, words, self._by_mark, "number", doubt)
        units = self._units[words]
        if len(units) and len(odd := words[units != np.bincount(units).argmax()]):
            raise self._source.fault(
                f"has {self._first(name, codes, odd)}, where other cells have another unit or none. Write them alike."
            )
        with np.errstate(over="ignore"):
            return values.astype(self._scan.precision)

    def _dates(self, name: str, codes: Indices, words: Indices) -> pl.Series:
        def doubt() -> str:
            remedy = self._source.setting("format.date", '"%d/%m/%Y"', '--date-format "%d/%m/%Y"')
            return f'which could have the day or the month first. For the day, {remedy}; for the month, "%m/%d/%Y".'

        values = self._only_reading(name, codes, words, self._by_order, "date", doubt)
        return pl.Series(name, values.round(), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))

    def _finish_numbers(self, name: str, values: Floats, kind: str | None) -> pl.Series | None:
        finite = np.isfinite(values)
        if not finite.all():
            if (infinite := np.isinf(values)).any():
                raise self._source.fault(
                    f"has an infinite or too large number at {self._source.unit} {self._scan.lines[infinite.argmax()]} "
                    f"in the column {quote(name)}. Correct it or leave it blank."
                )
            if kind is None and not finite.any():
                self.empty.append(name)
                return None
            return pl.Series(name, values, nan_to_null=True)
        return pl.Series(name, values)

    def _category(
        self, name: str, codes: Indices, words: Indices, repeats: Indices, *, declared: bool
    ) -> pl.Series | None:
        unified = self._category_codes[words]
        distinct, cells = len(np.unique(unified[unified >= 0])), repeats[unified >= 0].sum()
        free_text = distinct > MAX_INFERRED_CATEGORIES or distinct > max(_FEW, cells / 2) or distinct == cells >= 10
        if free_text and not declared:
            usable = distinct <= MAX_CATEGORIES and distinct < cells
            remedy = f" If they are categories, {self._source.type_setting(name, 'category')}." if usable else ""
            self.notes.append(
                f"Left out the column {quote(name)} as free text: it has {distinct:,} different values.{remedy}"
            )
            return None
        if distinct <= MAX_INFERRED_CATEGORIES:
            self.notes += near_spellings(name, {word for word in self._categories.gather(words).to_list() if word})
        return self._categories.gather(codes).alias(name)
