"""One pass over a file that leaves each column in a compact form: floats, codes into a shared vocabulary, or text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.tables.cells import SPACES, blank, missing_words, stack, trim
from colonnade_common.data.tables.formats.records import Records
from colonnade_common.data.tables.formats.source import Block, Source
from colonnade_common.data.tables.limits import BLOCK_CELLS, MAX_FLOAT64_CELLS
from colonnade_common.data.tables.reading import Reading
from colonnade_common.data.tables.spellings import find_decimal_mark, floats

_SAMPLE_CELLS = 100_000


@dataclass(frozen=True)
class Scan:
    """Columns by their position in the file. A feature is in `numbers` if all its cells are plain numbers."""

    lines: Indices
    text: dict[int, pl.Series]
    numbers: dict[int, Floats]
    codes: dict[int, Indices]
    vocabulary: pl.Series
    decimal: str | None
    precision: type[np.floating]

    def blank_outside(self, position: int, rows: Mask) -> Self:
        if position in self.numbers:
            return replace(self, numbers=self.numbers | {position: np.where(rows, self.numbers[position], np.nan)})
        empty = int((self.vocabulary == "").arg_true()[0])
        return replace(self, codes=self.codes | {position: np.where(rows, self.codes[position], empty)})


def scan(
    source: Source, *, text: Sequence[int], features: Sequence[int], known: Mapping[int, Reading], exact: bool
) -> Scan:
    """Read `source`. `known` has the features' types, where they are given. `exact` keeps float64 at any size."""
    worded = {position for position in features if position in known and known[position].type != "number"}
    stored = [position for position in features if position in source.stored_as_numbers and position not in worded]
    written = sorted(set(features).difference(stored))
    positions = sorted({*text, *written})
    categories = pl.Categories.random()
    encoded = pl.Categorical(categories)
    # Polars forgets the categories once no column uses them.
    holder = pl.Series([""], dtype=encoded)
    most = source.most_rows()
    precision = np.float64 if exact or most * len(features) <= MAX_FLOAT64_CELLS else np.float32
    decimal: str | None = source.form.decimal
    # The text of a cell that is stored as a number must not be parsed again.
    worded |= source.stored_as_categories | source.stored_as_dates | source.stored_as_seconds
    mixed = [at for at in written if at not in worded and source.stored_numbers(at) is not None]
    worded.update(mixed)
    # Where training had decimal commas, 1.234 is no plain number.
    unproven = [at for at in written if at in known and known[at].decimal == ","]
    worded.update(unproven)
    plain = [position for position in written if position not in worded]
    coded = [position for position in written if position in worded]
    # Blocks go straight to their places: the allocator would keep the memory of blocks that were joined later.
    numbers, codes = np.empty((len(written), most), precision), np.empty((len(written), most), np.uint32)
    late: set[int] = set()
    lines, texts = [], []
    height = 0

    def encode(columns: Sequence[pl.Series]) -> Indices:
        return stack(columns).fill_null("").cast(encoded).to_physical().to_numpy().reshape(len(columns), -1)

    for block in source.blocks(positions):
        columns, rows = dict(zip(positions, block.columns, strict=True)), slice(height, height + len(block.lines))
        if rows.stop > most:
            raise source.fault("grew while it was being read. Try again when it is complete.")
        # A request's row must be read alike in every batch, so its neighbours prove nothing.
        if not height and not decimal and not isinstance(source, Records) and (proving := [*plain, *unproven, *mixed]):
            cells = stack([_unstored(source, position, columns[position]) for position in proving])
            decimal = find_decimal_mark(cells.gather_every(1 + len(cells) // _SAMPLE_CELLS))
        if plain:
            cells = stack([columns[position] for position in plain])
            values, failed = _plain_numbers(source, cells, len(plain), decimal)
            if height:
                late.update(np.compress(failed, plain).tolist())
            else:
                failed |= _could_be_dates(values)
                coded += np.compress(failed, plain).tolist()
                plain, values = np.compress(~failed, plain).tolist(), values[~failed]
            with np.errstate(over="ignore"):
                numbers[: len(plain), rows] = values
        if coded:
            codes[: len(coded), rows] = encode([columns[position] for position in coded])
        if text:
            texts.append(_text_columns(source, Block([columns[position] for position in text], block.lines)))
        lines.append(block.lines)
        height = rows.stop
    if not height:
        raise source.fault("has no rows of data. Export it again.")

    all_numbers = {position: numbers[at, :height] for at, position in enumerate(plain)}
    all_codes: dict[int, Indices] = {position: codes[at, :height] for at, position in enumerate(coded)}
    step = max(1, 4 * BLOCK_CELLS // height)
    for start in range(0, len(stored), step):
        batch = stored[start : start + step]
        values = source.numbers(batch)
        late.update(np.compress(_could_be_dates(values), batch).tolist())
        with np.errstate(over="ignore"):
            all_numbers.update(zip(batch, values.astype(precision, order="C"), strict=True))
    if late:  # Their text is needed after all.
        again = np.hstack([encode(block.columns) for block in source.blocks(sorted(late))])
        all_codes.update(zip(sorted(late), again, strict=True))
        all_numbers = {position: values for position, values in all_numbers.items() if position not in late}
    vocabulary = categories.to_series()
    del holder
    all_text = {position: pl.concat(parts) for position, *parts in zip(text, *texts, strict=True)}
    return Scan(np.concatenate(lines), all_text, all_numbers, all_codes, vocabulary, decimal, precision)


def _unstored(source: Source, position: int, cells: pl.Series) -> pl.Series:
    """Return those of a column's first `cells` that the file holds as text."""
    stored = source.stored_numbers(position)
    return cells if stored is None else cells.filter(np.isnan(stored[: len(cells)]))


def _text_columns(source: Source, block: Block) -> list[pl.Series]:
    cells, height = blank(trim(stack(block.columns)), missing_words(source.form)), len(block.lines)
    return [cells.slice(start, height) for start in range(0, len(cells), height)]


def _plain_numbers(source: Source, cells: pl.Series, width: int, decimal: str | None) -> tuple[Floats, Mask]:
    """Return stacked `cells` as columns × rows, and which columns hold more than plain numbers and gaps."""

    def parse(cells: pl.Series) -> Floats:
        if decimal == "," or (decimal is None and not source.usually_points):
            cells = cells.str.replace(".", "!", literal=True)
        return floats(cells.str.replace(",", ".", literal=True) if decimal == "," else cells)

    values = parse(cells)
    failed = np.zeros(width, bool)
    failed[np.flatnonzero(_zero_led(cells)) // (len(cells) // width)] = True
    odd = np.flatnonzero(~np.isfinite(values) & cells.is_not_null().to_numpy())
    if len(odd):
        trimmed = cells.gather(odd).str.strip_chars(SPACES)
        values[odd] = parse(trimmed)
        failed[odd[_zero_led(trimmed)] // (len(cells) // width)] = True
        missing = trimmed.is_in(missing_words(source.form, among_numbers=True)).to_numpy()
        values[odd[missing]] = np.nan
        failed[odd[~missing & ~np.isfinite(values[odd])] // (len(cells) // width)] = True
    return values.reshape(width, -1), failed


def _zero_led(cells: pl.Series) -> Mask:
    """Leading zeros may mark a code. Comparing is several times faster than a pattern."""
    return ((cells >= "00") & (cells < "0:")).fill_null(False).to_numpy()


def _could_be_dates(values: Floats) -> Mask:
    """Return which columns start with nothing but such numbers as 202401 and 20240131."""
    head = values[:, :100]
    with np.errstate(invalid="ignore"):
        fits = (head >= 190001) & (head <= 20991231) & (head % 1 == 0) & (head % 100 <= 31)
    could: Mask = fits.any(axis=1) & (fits | np.isnan(head)).all(axis=1)
    return could
