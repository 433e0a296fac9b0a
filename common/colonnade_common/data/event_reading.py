"""Reading a table of events, and refusing one from which a site's columns would be nonsense."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from colonnade_common.arrays import Mask
from colonnade_common.config.events import EventSettings, Summary
from colonnade_common.config.table import Location, TableSettings
from colonnade_common.data.events import REDUCERS, Events, filters_of, plain_words, tests_of
from colonnade_common.data.tables import Table, read_table
from colonnade_common.data.tables.cells import count, quote, quote_some
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.data.tables.limits import FEW_VALUES
from colonnade_common.errors import ConfigError, DataError


def read_events(location: Location, table: TableSettings, recipe: EventSettings, *, section: str) -> Table:
    """Read the columns that `recipe` needs, and refuse a table from which it would make nonsense."""
    assert recipe.when is not None
    taken = [summary.of for summary in recipe.columns.values() if summary.of] if recipe.columns else None
    read = read_table(
        location,
        every_row(table),
        section=section,
        text=filters_of(recipe),
        dates=[recipe.when],
        only=taken,
        wanted=partial(wanted_cells, recipe),
    )
    events, notes = Events(read, recipe), [*read.notes]
    if not len(events.people):
        raise DataError(f"{location.name} has no row with both an ID and a date in {quote(recipe.when)}.")
    if undated := int((read.ids.is_not_null() & read.features[recipe.when].is_null()).sum()):
        notes.append(f"Left out {count(undated, 'event')} with no date in {quote(recipe.when)}.")
    for name, summary in recipe.columns.items():
        notes += _check(read, summary, f"columns.{name} under [{section}]")
    for name, summary in recipe.columns.items():
        if summary.of and summary.of not in table.types and _holds_words_too(events, name):
            raise ConfigError(
                f"columns.{name} under [{section}] takes numbers from {quote(summary.of)}, which is read as a "
                "category, since another column takes words from it. In that one, ask for the word in `where`, and "
                'set take = "any".'
            )
    if not recipe.columns and table.duplicates != "last" and (ties := events.count_ties()):
        raise DataError(
            f"{location.name} has {count(ties, 'row')} with the ID and the date of another, but other cells, so a "
            f"person has no one latest row. If the rows are different measures, say what to make of each under "
            f'[{section}.columns]. If the later line is a correction, set duplicates = "last" under [{section}].'
        )
    return replace(read, notes=notes)


def every_row(settings: TableSettings) -> TableSettings:
    return settings.model_copy(update={"duplicates": "keep"})


def wanted_cells(recipe: EventSettings, text: pl.DataFrame) -> dict[str, Mask]:
    """A laboratory has all results in one column. The words of other tests must not decide its type."""
    plain, wanted = {column.name: plain_words(column) for column in text}, dict[str, Mask]()
    whole = {recipe.when, *(summary.of for summary in recipe.columns.values() if not summary.where)}
    for summary in recipe.columns.values():
        if summary.of and summary.of not in whole:
            passing = np.logical_and.reduce([test.fill_null(False).to_numpy() for test in tests_of(summary, plain)])
            wanted[summary.of] = passing | wanted.get(summary.of, False)
    return wanted


def _check(table: Table, summary: Summary, place: str) -> Iterator[str]:
    for name, wanted in summary.where.items():
        found = set(plain_words(table.text[name].unique()))
        unseen = [
            word for word, plain in zip(wanted, plain_words(pl.Series(wanted)), strict=True) if plain not in found
        ]
        lack = f"{place} asks for {quote_some(unseen)} in {quote(name)}, which no event has."
        if len(unseen) == len(wanted):
            raise ConfigError(f"{lack} Its values are {quote_some(sorted(table.text[name].drop_nulls().unique()))}.")
        yield from [lack] * bool(unseen)
    if summary.of and summary.of not in table.features.columns:
        raise ConfigError(
            f"{place} takes {quote(summary.of)}, which is {table.readings[summary.of]}. Give it a type in `types`."
        )
    if summary.take in REDUCERS and (kind := type_of(table.features[summary.of or ""].dtype)) != "number":
        raise ConfigError(
            f"{place} takes the {summary.take} of {quote(summary.of or '')}, which is read as a {kind}, not as a "
            'number. Take the "last", or give it a type in `types`.'
        )


def _holds_words_too(events: Events, column: str) -> bool:
    """Whether a column's cells are quantities, which words in other events have turned into categories."""
    summary = events.recipe.columns[column]
    if not summary.of or summary.take not in ("first", "last"):
        return False
    if type_of((cells := events.table.features[summary.of]).dtype) != "category":
        return False
    own, every = (
        words.drop_nulls().unique().cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        for words in (events.cells(column), cells)
    )
    return len(own) > FEW_VALUES and every.has_nulls() and not own.has_nulls()
