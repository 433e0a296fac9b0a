"""The distinct spellings in a table. Each is parsed once, however many cells hold it."""

from functools import cached_property

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables import spellings
from colonnade_common.data.tables.cells import blank, missing_words, quote, trim, unify
from colonnade_common.data.tables.yes_no import TRUTHS
from colonnade_common.errors import ConfigError


class Vocabulary:
    """Every array has an entry for each of `words`."""

    def __init__(self, words: pl.Series, form: FormatSettings) -> None:
        self.words = trim(words)
        self._form = form
        self._dates: dict[str, Floats] = {}

    @cached_property
    def _written(self) -> pl.Series:
        return self.words.str.normalize("NFKC")

    def among(self, words: list[str]) -> Mask:
        return self.words.is_in(words).to_numpy()

    @cached_property
    def unmeasured(self) -> Mask:
        """Missing among numbers and dates."""
        return self.among(missing_words(self._form, among_numbers=True))

    @cached_property
    def coded_as_missing(self) -> Mask:
        return self.among([word.strip() for word in self._form.missing])

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """By decimal mark."""
        return {mark: spellings.read_numbers(self._written, mark) for mark in self._form.decimal or ".,"}

    @cached_property
    def numeric(self) -> Mask:
        return np.asarray(np.isfinite(list(self.numbers.values())).any(axis=0))

    @cached_property
    def truths(self) -> Floats:
        """1 for a word for yes, 0 for one for no, and otherwise NaN."""
        return self.words.str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Float64).to_numpy()

    @cached_property
    def units(self) -> pl.Series:
        return spellings.split_units(self._written)[1]

    @cached_property
    def unit_codes(self) -> Indices:
        return self.units.rank("dense").to_numpy()

    @cached_property
    def known_unit(self) -> Mask:
        """No unit counts as known."""
        return spellings.are_known_units(self.units)

    @cached_property
    def spaced(self) -> Mask:
        return spellings.matches(self._written, r"\d \D+$")

    @cached_property
    def lettered(self) -> Mask:
        """Such as `2b`, which is more often a stage than two bytes."""
        return spellings.matches(self._written, r"\d\p{L}$")

    @cached_property
    def digits(self) -> Indices:
        """The length of a word that is only digits, or 0."""
        return self._written.str.extract(r"^[0-9]+$", 0).str.len_bytes().fill_null(0).to_numpy()

    @cached_property
    def zero_led(self) -> Mask:
        return spellings.matches(self._written, r"^0\d")

    @cached_property
    def bands(self) -> Mask:
        return spellings.look_like_bands(self._written)

    @cached_property
    def limits(self) -> Mask:
        return spellings.matches(self.words, spellings.DETECTION_LIMIT)

    @cached_property
    def datelike(self) -> Mask:
        datelike = spellings.look_like_dates(self._written)
        return datelike | np.isfinite(self.dates(self._form.date)) if self._form.date else datelike

    @cached_property
    def offsets(self) -> Floats:
        return spellings.read_offsets(self._written)

    def dates(self, form: str) -> Floats:
        """`form` is "day first", "month first" or a strftime format."""
        if form not in self._dates and form in ("day first", "month first"):
            self._dates[form] = spellings.read_dates(self._written, day_first=form == "day first")
        elif form not in self._dates:
            try:
                self._dates[form] = spellings.read_dates_as(self._written, form)
            except pl.exceptions.PolarsError:
                raise ConfigError(f'{quote(form)} is no usable date format. Try "%d/%m/%Y".') from None
        return self._dates[form]

    @cached_property
    def categories(self) -> pl.Series:
        """Null where missing."""
        word = pl.first()
        answer = word.str.to_lowercase()
        words = blank(unify(self.words), [*missing_words(self._form), *map(str.strip, self._form.missing)])
        spelt = pl.when(answer.is_in(["true", "false", "yes", "no"])).then(answer).otherwise(word)
        return words.to_frame().select(spelt).to_series().cast(pl.Categorical(pl.Categories.random()))

    @cached_property
    def category_codes(self) -> Indices:
        """Equal for the spellings of one category, and -1 where missing."""
        return self.categories.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
