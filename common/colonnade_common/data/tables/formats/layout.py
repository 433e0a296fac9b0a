"""Finding the table among the titles and totals that people put around it."""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl

from colonnade_common.data.tables.cells import SPACES, count, missing_words, quote, quote_some, trim
from colonnade_common.data.tables.formats.source import Source

SAMPLE_ROWS = 50

_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|summe|gesamt|average|mean", re.IGNORECASE)


def _filled(row: Sequence[str]) -> set[int]:
    return {position for position, cell in enumerate(row) if cell.strip(SPACES)}


def _title_rows(rows: Sequence[Sequence[str]], *, header: bool) -> int:
    if not header:
        return next((index for index, row in enumerate(rows) if len(row) > 1), 0)
    filled = [_filled(row) for row in rows]
    for index, own in enumerate(filled[:-1]):
        used = set().union(*filled[index + 1 :])
        # Pandas and R leave the first column unnamed.
        if not used - own - {min(used)} and (len(own) > 1 or len(used) <= 2):
            return index
        fuller_header_follows = any(
            len(filled[later]) > len(own) and not any(_NUMBER.fullmatch(cell.strip()) for cell in rows[later])
            for later in range(index + 1, min(index + 10, len(rows)))
        )
        if len(own) > len(used) / 2 and not fuller_header_follows:
            return index
    return 0


def find_header(source: Source, rows: Sequence[Sequence[str]]) -> tuple[list[str], int]:
    """Return the column names, and how many of `rows` (the first that are not blank) precede the data."""
    if not rows:
        raise source.fault("is empty. Export it again.")
    titles = 0 if source.form.skip_rows is not None else _title_rows(rows, header=source.form.header)
    if titles:
        source.notes.append(f"Skipped {count(titles, source.unit)} above the table in {source.name}.")
    if not source.form.header:
        return [f"column_{position + 1}" for position in range(len(rows[titles]))], titles
    names = tidy_names(rows[titles])
    counting = [[str(first + position) for position in range(len(names))] for first in (0, 1)]  # as pandas names them
    if source.form.skip_rows is None and names not in counting and _are_all_numbers(source, names):
        raise source.fault(
            f"has a header that is all numbers ({quote_some(names, 3)}). If that is a row of data, "
            f"{source.setting('format.header', 'false', '--no-header')}, and call the columns column_1, column_2 and "
            f"so on. If those are their names, {source.setting('format.skip_rows', '0', '--skip-rows 0')}."
        )
    return names, titles + 1


def _are_all_numbers(source: Source, names: Sequence[str]) -> bool:
    present = set(names).difference(missing_words(source.form))
    return bool(present) and all(map(_NUMBER.fullmatch, present))


def tidy_names(names: Sequence[str]) -> list[str]:
    return [" ".join(unicodedata.normalize("NFC", name).split()) for name in trim(pl.Series(names, dtype=pl.String))]


def refuse_totals(source: Source, first_column: pl.Series, last_line: int) -> None:
    last = (first_column[-1] or "").strip()
    if _TOTAL.fullmatch(last) and len(first_column) > 2 and (first_column == first_column[-1]).sum() == 1:
        raise source.fault(f"ends with a row of totals ({quote(last)} at {source.unit} {last_line}). Delete that row.")
