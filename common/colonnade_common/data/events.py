"""A table in which a row is an event, and each person's columns as they stood on a given day."""

import datetime
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices, Mask
from colonnade_common.config.events import EventSettings, Summary
from colonnade_common.data.tables import Profile, Table, check_drift
from colonnade_common.data.tables.cells import count, unify
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.data.tables.drift import Drift
from colonnade_common.data.tables.reading import Reading

# Events are sorted by one number: the person's, times this, plus the day, counted from half of this before 1970.
_DAYS = 1 << 24
REDUCERS: dict[str, np.ufunc] = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}


def filters_of(recipe: EventSettings) -> list[str]:
    """Return the columns that choose events. They are read as text, however many values they have."""
    return list(dict.fromkeys(name for summary in recipe.columns.values() for name in summary.where))


def tests_of(summary: Summary, plain: Mapping[str, pl.Series]) -> list[pl.Series]:
    return [plain[name].is_in(plain_words(pl.Series(words)).to_list()) for name, words in summary.where.items()]


def plain_words(cells: pl.Series) -> pl.Series:
    return unify(cells.str.strip_chars()).str.to_lowercase()


@dataclass(frozen=True)
class Events:
    """People are numbered in the order of their IDs. Of two events at one moment, the later line is the later."""

    table: Table
    recipe: EventSettings

    @cached_property
    def _sorted(self) -> pl.DataFrame:
        """Each event's `row` in the table, its `person`, and the `key` of both and its day."""
        moments = self.table.features[self.recipe.when or ""]
        frame = pl.DataFrame({"id": self.table.ids, "moment": moments}).with_row_index("row").drop_nulls()
        person = pl.col("id").rank("dense").cast(pl.Int64) - 1
        day = pl.col("moment").dt.date().cast(pl.Int64) + _DAYS // 2
        return frame.with_columns(person=person, key=person * _DAYS + day).sort("person", "moment", "row")

    @cached_property
    def people(self) -> Table:
        """One row for each person, with the latest of each of their fields to link by that is not blank."""

        def latest(events: pl.DataFrame) -> pl.DataFrame:
            return events.filter(pl.col("person").is_last_distinct())

        people, text = _rows_of(self.table, latest(self._sorted)["row"]), []
        for column in self.table.text:
            events = self._sorted.select("person", cell=column.gather(self._sorted["row"]))
            text.append(
                latest(events.with_columns(pl.col("cell").forward_fill().over("person")))["cell"].alias(column.name)
            )
        return replace(people, text=pl.DataFrame(text))

    @cached_property
    def summaries(self) -> list[str]:
        return [*self.recipe.columns] or [name for name in self.table.features.columns if name != self.recipe.when]

    @cached_property
    def _chosen(self) -> dict[str, pl.DataFrame]:
        """By column, the events that it is made of."""
        plain = {name: plain_words(self.table.text[name]) for name in filters_of(self.recipe)}

        def chosen(summary: Summary) -> pl.DataFrame:
            tests = tests_of(summary, plain)
            tests += [self.table.features[summary.of].is_not_null()] if summary.of else []
            return self._sorted.select("row", "key").filter(True, *(own.gather(self._sorted["row"]) for own in tests))

        return {name: chosen(summary) for name, summary in self.recipe.columns.items()}

    def cells(self, name: str) -> pl.Series:
        """Return those that a column is made of."""
        return self.table.features[self.recipe.columns[name].of or ""].gather(self._chosen[name]["row"]).alias(name)

    def shares(self) -> dict[str, float]:
        """Return the share of all events that each column is made of."""
        return {name: len(own) / max(len(self._sorted), 1) for name, own in self._chosen.items()}

    def profile(self) -> Profile:
        """The dates of a later table have moved on, and that is no drift. Each of `columns` has its own profile."""
        whole = Profile.fit(self.table)
        return replace(
            whole, columns={} if self.recipe.columns else {name: whole.columns[name] for name in self.summaries}
        )

    def profiles(self) -> dict[str, Profile]:
        """Among the results of all tests, a change in one test's unit would not show."""
        return {name: Profile.fit(table) for name, table in self._taken()}

    def drift(self, profiles: Mapping[str, Profile], *, section: str, accept: bool) -> Drift:
        found = [
            check_drift(own, profiles[name], section=section, accept=accept)
            for name, own in self._taken()
            if name in profiles
        ]
        return Drift(
            {name: index for own in found for name, index in own.stability.items()},
            [note for own in found for note in own.notes],
            any(own.shifted for own in found),
        )

    def _taken(self) -> Iterator[tuple[str, Table]]:
        nothing = pl.DataFrame()
        for name, summary in self.recipe.columns.items():
            if summary.of and summary.of != self.recipe.when:
                ids, readings = (
                    self.table.ids.gather(self._chosen[name]["row"]),
                    {name: self.table.readings[summary.of]},
                )
                yield name, Table(ids, nothing, self.cells(name).to_frame(), nothing, nothing, readings, [])

    def count_ties(self) -> int:
        rows = self._sorted["row"]
        cells = {str(place): column.gather(rows) for place, column in enumerate(self.table.features)}
        distinct = self._sorted.select("person", "moment").with_columns(**cells).unique()
        return len(distinct) - distinct.n_unique(["person", "moment"])

    def on(self, day: datetime.date, *, everyone: bool = False) -> Table:
        """Return a row for each person who had an event before `day`, or for `everyone`."""
        table, known = self.at(np.arange(len(self.people)), pl.Series([day]))
        table = replace(self.people, features=table.features, readings=table.readings)
        return table if everyone else _rows_of(table, pl.Series(np.flatnonzero(known)))

    def at(self, people: Indices, days: pl.Series) -> tuple[Table, Mask]:
        """Return a row for each of `people` on each of `days` in turn, and whether any event came before it."""
        recipe = self.recipe
        days = days.clip(upper_bound=recipe.before) if recipe.before else days
        owners = np.repeat(people.astype(np.int64), len(days))
        firsts = owners * _DAYS
        ends = firsts + np.tile(days.cast(pl.Int64).to_numpy() + _DAYS // 2 - recipe.lag, len(people))
        low, high = np.searchsorted(self._sorted["key"].to_numpy(), [firsts, ends])
        if recipe.columns:
            columns = [self._summary(name, firsts, ends).alias(name) for name in recipe.columns]
        else:
            latest = self._sorted["row"].gather(_unless_empty(high - 1, low, high))
            columns = [self.table.features[name].gather(latest) for name in self.summaries]
        readings = self.table.readings | {
            column.name: Reading(type_of(column.dtype), why=describe(summary, recipe))
            for column, summary in zip(columns, recipe.columns.values(), strict=False)
        }
        nothing = pl.DataFrame()
        ids = self.people.ids.gather(owners)
        return Table(ids, nothing, pl.DataFrame(columns), nothing, nothing, readings, self.table.notes), high > low

    def _summary(self, name: str, firsts: Indices, ends: Indices) -> pl.Series:
        """`firsts` and `ends` are the keys between which each row's events lie."""
        summary, events = self.recipe.columns[name], self._chosen[name]
        keys = events["key"].to_numpy()
        low, high = np.searchsorted(keys, [ends - summary.days if summary.days else firsts, ends])
        if summary.take in ("count", "any"):
            return pl.Series(high - low if summary.take == "count" else high > low).cast(pl.Float64)
        cells = self.cells(name)
        if summary.take in ("first", "last"):
            places = _unless_empty(low if summary.take == "first" else high - 1, low, high)
            if summary.of == self.recipe.when:
                return (pl.Series(ends + self.recipe.lag) - events["key"].gather(places)).cast(pl.Float64)
            return cells.gather(places)
        # Each window is reduced by itself, so that not even the rounding depends on another event. They go in
        # order, since `reduceat` also reduces what lies between two of them.
        order, reduced = np.argsort(low, kind="stable"), np.empty(len(low))
        bounds = np.column_stack([low, high])[order].ravel()
        reduced[order] = REDUCERS[summary.take].reduceat(np.append(cells.cast(pl.Float64), 0), bounds)[::2]
        reduced /= np.maximum(high - low, 1) if summary.take == "mean" else 1
        return pl.Series(np.where(high > low, reduced, 0 if summary.take == "sum" else np.nan), nan_to_null=True)


def describe(summary: Summary, recipe: EventSettings) -> str:
    taken = f"{summary.take.replace('any', 'presence')} of {summary.of or 'events'}"
    if summary.of == recipe.when and summary.take in ("first", "last"):
        taken = f"number of days since the {summary.take} event"
    tests = " and ".join(f"{name} is {' or '.join(words)}" for name, words in summary.where.items())
    return taken + f" where {tests}" * bool(tests) + (f", within {count(summary.days, 'day')}" if summary.days else "")


def describe_rows(recipe: EventSettings, years: tuple[int, int] | None) -> str:
    made = "from the events" if recipe.columns else "with the latest of their rows"
    late = f", less the last {count(recipe.lag, 'day')}" if recipe.lag else ""
    if not years:
        return f"A row for each person, {made} before {recipe.before}{late}"
    each = f"A row for each person and each {recipe.every} from {years[0]} to {years[1]}"
    return f"{each}, {made} before it began{f' and before {recipe.before}' * bool(recipe.before)}{late}"


def narrowed(recipe: EventSettings, needed: Collection[str]) -> EventSettings:
    return recipe.model_copy(update={"columns": {name: own for name, own in recipe.columns.items() if name in needed}})


def _unless_empty(places: Indices, low: Indices, high: Indices) -> pl.Series:
    return pl.Series(places).set(pl.Series(high <= low), None)


def _rows_of(table: Table, rows: pl.Series) -> Table:
    parts: dict[str, Any] = {field.name: getattr(table, field.name) for field in fields(table)}
    frames: dict[str, Any] = {
        name: part[rows] for name, part in parts.items() if isinstance(part, pl.DataFrame) and part.width
    }
    return replace(table, ids=table.ids.gather(rows), **frames)
