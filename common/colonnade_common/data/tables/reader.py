"""The one reader behind every command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.config.table import Location, TableSettings
from colonnade_common.data.tables import link_fields
from colonnade_common.data.tables.cells import blank, count, numeric_codes, quote_some
from colonnade_common.data.tables.choice import Choice, choose_columns
from colonnade_common.data.tables.column import Column
from colonnade_common.data.tables.duplicates import aggregate, agreed, describe_kept, surplus_rows
from colonnade_common.data.tables.features import FeatureReader
from colonnade_common.data.tables.formats import source_at
from colonnade_common.data.tables.formats.records import Record, Records
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.ids import read_key
from colonnade_common.data.tables.placeholders import cells_of, ordinary_codes
from colonnade_common.data.tables.reading import Reading
from colonnade_common.data.tables.scan import Scan, scan
from colonnade_common.data.tables.spellings import floats
from colonnade_common.errors import ConfigError, DataError

Wanted = Callable[[pl.DataFrame], Mapping[str, Mask]]  # from a table's text to the rows in which some features count


@dataclass(frozen=True)
class Table:
    """A party's rows, in the order of its file. A frame without columns has no height, so use `len`."""

    ids: pl.Series  # text, or null for a row that matches nothing; unique, unless duplicates = "keep"
    id_columns: pl.DataFrame  # as written
    features: pl.DataFrame  # floats, datetimes and categoricals
    text: pl.DataFrame
    label_numbers: pl.DataFrame  # the label columns' cells as numbers, and null where they are words
    readings: dict[str, Reading]  # of every column that has a name; in scoring, of those that were read
    notes: list[str]  # for the owner alone: they name columns and cells

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def link(self) -> pl.DataFrame:
        """The fields of `link`, by role. They stand among `text`."""
        prefix = link_fields.PREFIX
        return pl.DataFrame(
            [own.alias(own.name.removeprefix(prefix)) for own in self.text if own.name.startswith(prefix)]
        )

    def describe_columns(self) -> dict[str, str]:
        """Say how each column was read, such as "number (in kg)". For the owner alone."""
        return {name: str(reading) for name, reading in self.readings.items()}


def read_table(
    location: Location,
    settings: TableSettings,
    *,
    section: str,
    text: Sequence[str] = (),
    labels: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    readings: Mapping[str, Reading] | None = None,
    dates: Sequence[str] = (),
    only: Sequence[str] | None = None,
    also: Sequence[str] = (),
    wanted: Wanted | None = None,
) -> Table:
    """Read a party's table. `section` is where its settings stand in the config file, such as "clients.lab".

    The columns in `text` and `labels` come back as written and are no features. For scoring, `columns` gives the
    features and their types, `readings` says how training read them, and every row is returned.
    `dates` are read as such, in scoring if the table has them. With `only`, no other column is a feature.
    In scoring, those of `also` that the table has are features too.
    A cell that is not `wanted` is taken for a blank, whatever it holds.
    """
    if not settings.id_names:
        raise ConfigError(f'[{section}] names no ID column. Set id = "COLUMN" there.')
    try:
        source = source_at(location, settings.format, section)
        choice = choose_columns(
            source, settings, [*labels, *text], columns, readings or {}, dates=dates, only=only, also=also
        )
        return _read(source, settings, choice, labels, whole=False, wanted=wanted)
    except MemoryError:
        raise DataError(f"{location.name} is too large for the memory here. Remove some rows or columns.") from None


def read_whole(
    source: Source, settings: TableSettings, *, text: Sequence[str], labels: Sequence[str], dates: Sequence[str] = ()
) -> Table:
    """Read a table to divide it: it needs no ID, and `text` also holds the features, as written."""
    return _read(
        source, settings, choose_columns(source, settings, [*labels, *text], None, {}, dates=dates), labels, whole=True
    )


def read_records(
    rows: Sequence[Record],
    settings: TableSettings,
    *,
    section: str,
    columns: Mapping[str, str],
    readings: Mapping[str, Reading],
) -> Table:
    """Read rows to score, as `read_table` would. Each stands by itself, so an ID may repeat."""
    source = Records(rows, [*settings.id_names, *settings.link.values(), *columns], settings.format, section)
    return _read(
        source, settings, choose_columns(source, settings, [], columns, readings), [], whole=False, repeats=True
    )


def _read(
    source: Source,
    settings: TableSettings,
    choice: Choice,
    labels: Sequence[str],
    *,
    whole: bool,
    repeats: bool = False,
    wanted: Wanted | None = None,
) -> Table:
    shown = choice.features if whole else {}
    scanned = scan(
        source,
        text=sorted(
            {*choice.keys.values(), *choice.texts.values(), *choice.link.values(), *shown.values(), *choice.unnamed}
        ),
        features=list(choice.features.values()),
        known=choice.known,
        exact=whole or choice.scoring,
    )
    notes = [*source.notes]
    notes += [
        f"Left out column {position + 1} of {source.name}, which has no name."
        for position in choice.unnamed
        if scanned.text[position].count()
    ]
    parts, text = (
        {name: _written(source, scanned, choice, position).alias(name) for name, position in named.items()}
        for named in (choice.keys, choice.texts)
    )
    ids, readings = pl.Series("id", [None] * len(scanned.lines), pl.String), dict[str, Reading]()
    if parts:
        by_position = {choice.keys[name]: part for name, part in parts.items()}
        ids, readings = read_key(source, by_position, scanned.lines, settings, choice.known, choice.across)
        if ids.null_count():
            first = f"{source.unit} {scanned.lines[ids.is_null().arg_true()[0]]}"
            notes.append(f"{source.name} has {count(ids.null_count(), 'row')} with no ID to match (first at {first}).")
    surplus = np.zeros(0, np.bool_) if repeats else surplus_rows(source, ids, scanned.lines, settings, choice, labels)

    for name, rows in wanted(pl.DataFrame(text)).items() if wanted else ():
        scanned = scanned.blank_outside(choice.features[name], rows)
    reader = FeatureReader(source, scanned, choice.missing, notes)
    numbers = {}
    for name in labels:
        if (position := choice.texts[name]) in choice.known or source.stored_type(position):
            numbers[name] = pl.Series([None] * len(ids), dtype=pl.Float64)
        else:
            text[name], numbers[name] = _label(source, scanned, reader, position, text[name])
    readings |= {name: Reading("label" if name in labels else "text") for name in text}
    features = _features(reader, choice, readings, notes)
    reader.labels.refuse_unclear()
    readings |= {name: Reading("left out", why="excluded") for name in choice.excluded if name not in readings}
    table = Table(ids, pl.DataFrame(parts), features, pl.DataFrame(text), pl.DataFrame(numbers), readings, notes)

    if settings.duplicates == "keep":
        notes += describe_kept(ids) if source.section in (SERVER, None) else []  # a client's are events
    elif surplus.any() and settings.duplicates == "aggregate":
        table = _combined(source, table, scanned.lines)
        notes.append(f"Combined {count(int(surplus.sum()), 'row')} with earlier ones of the same ID.")
    elif surplus.any():
        notes.append(
            f"Set aside {count(int(surplus.sum()), 'row')} with a repeated ID, keeping the {settings.duplicates}."
        )
    if choice.link:
        cells = {
            role: _written(source, scanned, choice, at).alias(settings.link[role]) for role, at in choice.link.items()
        }
        fields, read = link_fields.read_link_fields(source, cells, ids, scanned.lines, choice.trained, notes)
        if not repeats and (
            settings.duplicates == "aggregate" or (settings.duplicates, source.section) == ("keep", SERVER)
        ):
            # A person is linked by their first row, so its blanks are filled from their others.
            fields = pl.DataFrame(fields).select(pl.all().backward_fill().over(ids)).get_columns()
        readings |= {name: own for name, own in read.items() if name not in features.columns and name not in parts}
        table = replace(table, text=pl.DataFrame([*table.text, *fields]))
    if shown:
        table = replace(
            table, text=pl.DataFrame(table.text.to_dict() | {n: scanned.text[at] for n, at in shown.items()})
        )
    if not surplus.any():
        return table
    if choice.scoring:
        return replace(table, ids=ids.scatter(np.flatnonzero(surplus), None))
    frames = table.id_columns, table.features, table.text, table.label_numbers
    keys, features, written, values = (frame.filter(~surplus) if frame.width else frame for frame in frames)
    return Table(ids.filter(~surplus), keys, features, written, values, readings, notes)


def _written(source: Source, scanned: Scan, choice: Choice, position: int) -> pl.Series:
    """Return an ID or a label as text. A code such as 999 is not missing where it is one number among others."""
    cells, own = scanned.text[position], choice.missing.get(position, [])
    if (codes := numeric_codes(source.form.missing)) and not isinstance(source, Records):  # those have no others
        values = floats(cells.str.replace(",", ".", literal=True))
        real = ordinary_codes(values, codes)
        cells = cells.set(pl.Series(cells_of(values, [code for code in codes if code not in real])), None)
    return blank(cells, own) if own else cells


def _label(
    source: Source, scanned: Scan, reader: FeatureReader, position: int, text: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """Return a label column's text and its numbers."""
    stored = source.stored_numbers(position)
    if stored is not None:
        stored = np.where(text.is_null().to_numpy() | np.isinf(stored), np.nan, stored)
    column = Column.of_text(source, text, scanned.lines, stored).at_limits(source.form.detection_limits)
    values, reading = column.numbers(scanned.decimal, strict=False)
    kept, _ = reader.without_missing(position, text.name, values, reading)
    return text.set(pl.Series(np.isnan(kept) & ~np.isnan(values)), None), pl.Series(kept, nan_to_null=True)


def _features(reader: FeatureReader, choice: Choice, readings: dict[str, Reading], notes: list[str]) -> pl.DataFrame:
    typed = []
    for name, position in choice.features.items():
        known = choice.known.get(position)
        if choice.scoring and known:
            column, readings[name] = reader.for_scoring(position, name, known)
        elif known and known.local:
            column, readings[name] = reader.local_dates(position, name)
        else:
            declared = known.type if known else None
            column, readings[name] = reader.for_training(position, name, declared, keyless=not choice.keys)
        if column is not None:
            typed.append(column)
    if empty := [name for name, reading in readings.items() if reading.why == "empty"]:
        notes.append(f"Left out {count(len(empty), 'empty column')}: {quote_some(empty)}.")
    return pl.DataFrame(typed)


def _combined(source: Source, table: Table, lines: Indices) -> Table:
    text, numbers = (agreed(source, table.ids, lines, frame) for frame in (table.text, table.label_numbers))
    return replace(table, features=aggregate(table.ids, table.features), text=text, label_numbers=numbers)
