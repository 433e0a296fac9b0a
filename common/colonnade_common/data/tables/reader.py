"""The one reader behind every command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables.cells import count, quote, quote_some
from colonnade_common.data.tables.formats import open_source
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.header import Header
from colonnade_common.data.tables.ids import join_key, surplus_rows
from colonnade_common.data.tables.inference import Typist, near_spellings
from colonnade_common.data.tables.limits import MAX_CATEGORIES, MAX_INFERRED_CATEGORIES
from colonnade_common.data.tables.scan import Scan, scan
from colonnade_common.errors import ConfigError


@dataclass(frozen=True)
class Table:
    """A party's rows, in the order of its file. A frame without columns has no height, so use `len`."""

    ids: pl.Series  # unique text, or null for a row that matches nothing
    id_columns: pl.DataFrame  # as written
    features: pl.DataFrame  # floats, datetimes and categoricals
    text: pl.DataFrame
    notes: list[str]  # for the owner alone: they name columns and cells

    def __len__(self) -> int:
        return len(self.ids)


def read_table(
    path: Path,
    settings: TableSettings,
    *,
    section: str,
    text: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> Table:
    """Read a party's table. `section` is where its settings stand in the config file, such as "clients.lab".

    The columns in `text` come back as written and are no features. For scoring, `columns` gives the features
    and their types as they were in training, and every row is returned.
    """
    if not settings.id_names:
        raise ConfigError(f'[{section}] names no ID column. Set id = "COLUMN" there.')
    return _read(open_source(path, settings.format, section), settings, text, columns, whole=False)


def read_whole(path: Path, settings: TableSettings, *, text: Sequence[str] = ()) -> Table:
    """Read a table to divide it: it needs no ID, and `text` also holds the features, as written.

    Remedies are worded as command-line options.
    """
    return _read(open_source(path, settings.format, None), settings, text, None, whole=True)


def read_header(path: Path, settings: TableSettings, *, section: str | None) -> list[str]:
    """Return the names of the columns."""
    return open_source(path, settings.format, section).names


def _read(
    source: Source, settings: TableSettings, text: Sequence[str], columns: Mapping[str, str] | None, *, whole: bool
) -> Table:
    header = Header(source)
    keys = header.find(settings.id_names, " to take IDs from")
    texts = header.find(text, "")
    if columns is None:
        features, types, unnamed = _training_columns(source, header, settings, {*keys.values(), *texts.values()})
    else:
        features, types, unnamed = _scoring_columns(source, header, settings, columns), dict(columns), []
    shown = texts | features if whole else texts
    scanned = scan(
        source,
        text=sorted({*keys.values(), *shown.values(), *unnamed}),
        features=list(features.values()),
        worded={features[name] for name, kind in types.items() if kind != "number"},
        exact=whole or columns is not None,
    )

    notes = [*source.notes]
    id_columns = pl.DataFrame({name: scanned.text[position] for name, position in keys.items()})
    ids = (
        join_key(source, id_columns, scanned.lines) if keys else pl.Series("id", [None] * len(scanned.lines), pl.String)
    )
    surplus = surplus_rows(source, ids, list(keys), scanned.lines, settings.duplicates)
    if keys and ids.null_count():
        first = f"{source.unit} {scanned.lines[ids.is_null().arg_true()[0]]}"
        notes.append(f"{source.path.name} has {count(ids.null_count(), 'row')} with no ID to match (first at {first}).")
    notes += [
        f"Left out column {position + 1} of {source.path.name}, which has no name."
        for position in unnamed
        if scanned.text[position].count()
    ]
    typed = _typed_features(source, scanned, features, types, notes, scoring=columns is not None)
    written = {name: scanned.text[position].alias(name) for name, position in shown.items()}
    for name in texts:
        written[name] = _with_one_spelling(written[name], notes)
    frames = [id_columns, typed, pl.DataFrame(written)]

    if surplus.any():
        notes.append(
            f"Set aside {count(int(surplus.sum()), 'row')} with a repeated ID, keeping the {settings.duplicates}."
        )
        if columns is None:
            ids = ids.filter(~surplus)
            frames = [frame.filter(~surplus) if frame.width else frame for frame in frames]
        else:
            ids = ids.scatter(np.flatnonzero(surplus), None)
    return Table(ids, frames[0], frames[1], frames[2], notes)


def _training_columns(
    source: Source, header: Header, settings: TableSettings, taken: set[int]
) -> tuple[dict[str, int], dict[str, str], list[int]]:
    """Return the features' positions and declared types, and the positions of the columns that have no name."""
    where = f" under [{source.section}]" if source.section else ""
    header.require(settings.exclude, f" to leave out (exclude{where})" if where else " to leave out", ConfigError)
    declared = header.find(list(settings.types), f" to give a type{where}", ConfigError)
    taken = taken.union(*map(header.matches, settings.exclude))
    free = [position for position in range(len(source.names)) if position not in taken]
    features = header.find([source.names[position] for position in free if source.names[position]], "")
    types: dict[str, str] = {
        source.names[position]: settings.types[name]
        for name, position in declared.items()
        if source.names[position] in features
    }
    return features, types, [position for position in free if not source.names[position]]


def _scoring_columns(
    source: Source, header: Header, settings: TableSettings, columns: Mapping[str, str]
) -> dict[str, int]:
    features = header.find(list(columns), ", which the model was trained on")
    excluded = set[int]().union(*map(header.matches, settings.exclude))
    if barred := [name for name, position in features.items() if position in excluded]:
        raise ConfigError(
            f"The model was trained on {quote_some(barred)}, which exclude under [{source.section}] now keeps out. "
            "Train a new model, or change exclude."
        )
    return features


def _typed_features(
    source: Source, scanned: Scan, features: dict[str, int], types: dict[str, str], notes: list[str], *, scoring: bool
) -> pl.DataFrame:
    typist = Typist(source, scanned)
    typed = []
    for name, position in features.items():
        column = typist.column(position, name, types.get(name))
        if column is None:
            continue
        if (
            not scoring
            and types.get(name) == "category"
            and (distinct := column.drop_nulls().n_unique()) > MAX_CATEGORIES
        ):
            raise source.fault(
                f"has {distinct:,} categories in the column {quote(name)}, and the limit is {MAX_CATEGORIES:,}. "
                "Group them into fewer, or leave the column out."
            )
        typed.append(column)
    notes += typist.notes
    if typist.empty:
        notes.append(f"Left out {count(len(typist.empty), 'empty column')}: {quote_some(typist.empty)}.")
    return pl.DataFrame(typed)


def _with_one_spelling(column: pl.Series, notes: list[str]) -> pl.Series:
    """Merge labels that differ only in how an accent is stored, and note those that differ in case."""
    values = column.drop_nulls().unique()
    if len(values) > MAX_INFERRED_CATEGORIES:
        return column
    composed = values.str.normalize("NFC").unique()
    notes += near_spellings(column.name, composed)
    return column.str.normalize("NFC") if len(composed) < len(values) else column
