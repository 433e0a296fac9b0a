"""IDs: the text by which parties recognise the same row."""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices
from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables.cells import count, quote, unify
from colonnade_common.data.tables.column import Column
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.reading import Reading
from colonnade_common.data.tables.spellings import floats, look_like_days, matches

# What NFKD and lower case leave of the letters that people also write plainly.
_LETTERS = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i", "ς": "σ"}


def read_key(
    source: Source,
    parts: Mapping[int, pl.Series],
    lines: Indices,
    settings: TableSettings,
    known: Mapping[int, Reading],
    across: Collection[int],
) -> tuple[pl.Series, dict[str, Reading]]:
    """Return one ID a row, null where any part is missing, and how each part was read.

    `parts`, `known` and `across` are by position. A known reading comes from `types`, or from training.
    """
    columns, readings = [], {}
    for position, part in parts.items():
        _refuse_rounded(source, position, part, lines)
        column, readings[part.name] = _part(source, unify(part), lines, known.get(position), several=len(parts) > 1)
        columns.append(column)
    ids = _joined(columns)
    if settings.id_match == "loose":
        ids = _joined([_loosened(column) for column in columns])
        _refuse_confused(source, ids, dict(zip(parts, columns, strict=True)), lines, settings, across)
    return ids, readings


def _refuse_confused(
    source: Source,
    ids: pl.Series,
    parts: Mapping[int, pl.Series],
    lines: Indices,
    settings: TableSettings,
    across: Collection[int],
) -> None:
    """Where IDs may repeat, case, accents and zeros are spellings of one. But 1-23 and 12-3 may be two people."""
    exact, repeats = _joined(list(parts.values())), settings.duplicates != "error"
    told = [_loosened(part, "" if at in across else " ") if repeats else part for at, part in parts.items()]
    collisions = (_joined(told).is_first_distinct() & ~ids.is_first_distinct() & ids.is_not_null()).arg_true()
    if not len(collisions):
        return
    first, second = (ids == ids[collisions[0]]).arg_true()[0], collisions[0]
    name = next(quote(source.names[at]) for at, own in zip(parts, told, strict=True) if own[first] != own[second])
    confirm = source.setting("duplicates_across", f"[{name}]", f"--duplicates-across {name}")
    raise source.fault(
        f'has {count(len(collisions), "ID")} that id_match = "loose" cannot tell from another (first '
        f"{quote(exact[first])} at {source.unit} {lines[first]} and {quote(exact[second])} at {source.unit} "
        f"{lines[second]}). If they are two people, add a column to `id` that tells them apart. If they are one, "
        f"remove a row, or {confirm if repeats else 'give `duplicates` a rule'}."
    )


def _refuse_rounded(source: Source, position: int, part: pl.Series, lines: Indices) -> None:
    rounded = matches(part, r"^-?\d(?:[.,]\d+)?[eE]\+\d+$")
    rounded = rounded | (np.abs(floats(part.str.extract(r"^-?\d{16,}\.0$", 0))) >= 2**53)
    if (stored := source.stored_numbers(position)) is not None:
        rounded |= (np.abs(stored) >= source.exact_below(position)) & part.is_not_null().to_numpy()
    if rounded.any():
        row = int(rounded.argmax())
        raise source.fault(
            f"has the ID {quote(part[row])} at {source.unit} {lines[row]}. It was kept as a number that is too long, "
            f"and so rounded, and can match the wrong row. Export the column {quote(part.name)} again as text."
        )


def _part(
    source: Source, part: pl.Series, lines: Indices, known: Reading | None, *, several: bool
) -> tuple[pl.Series, Reading]:
    """A part that holds dates comes back in ISO form."""
    if not (known.date is not None if known else _holds_dates(part.drop_nulls(), several=several)):
        return part, Reading("ID")
    # A birthday saved as midnight in some zone is still that day.
    local = part.str.replace(r"[T ]00:00(?::00(?:\.0+)?)? ?[-+]\d\d:?\d*$", "")
    values, form = Column.of_text(source, local, lines).dates(known.date if known else None)
    dates = pl.Series(part.name, values, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    return dates.dt.to_string("%F %T%.3f").str.strip_suffix(" 00:00:00.000"), Reading("ID", date=form)


def _holds_dates(cells: pl.Series, *, several: bool) -> bool:
    """Alone, 19800131 is more likely a serial number than a birthday."""
    if cells.is_empty() or not look_like_days(cells.head(100), compact=several).any():
        return False
    return bool(look_like_days(cells, compact=False).mean() >= 0.9 or look_like_days(cells, compact=several).all())


def _loosened(part: pl.Series, gap: str = "") -> pl.Series:
    """`gap` stands for each run of spaces and punctuation."""
    plain = (
        part.str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace_many(_LETTERS)
        .str.replace_all(r"[\u0300-\u036f]", "")
        .str.replace_all(r"[[^\p{L}\p{M}\p{N}]\u02b9-\u02bf]+", gap)
        .str.strip_chars()
        .str.replace_all(r"(^|\D)0+(\d)", "$1$2")
    )
    return plain.replace("", None)


def _joined(columns: list[pl.Series]) -> pl.Series:
    if len(columns) == 1:
        return columns[0].alias("id")
    escaped = [column.str.replace_all(r"[\\|]", r"\$0") for column in columns]
    return pl.select(id=pl.concat_str(escaped, separator="|")).to_series()
