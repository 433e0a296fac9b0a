"""One pass over a file that leaves each column in a compact form: floats, codes into a shared vocabulary, or text."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.tables.cells import SPACES, as_text, missing_words, stack
from colonnade_common.data.tables.formats.source import Block, Source
from colonnade_common.data.tables.limits import BLOCK_CELLS, MAX_FLOAT64_CELLS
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


def scan(source: Source, *, text: Sequence[int], features: Sequence[int], worded: Collection[int], exact: bool) -> Scan:
    """Read `source`. Features in `worded` are known not to be numbers. `exact` keeps float64 at any size."""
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
        if plain:
            cells = stack([columns[position] for position in plain])
            if not height and not decimal and source.separator is not None:
                decimal = find_decimal_mark(cells.gather_every(1 + len(cells) // _SAMPLE_CELLS))
            values, failed = _plain_numbers(source, cells, len(plain), decimal)
            if height:
                late.update(np.compress(failed, plain).tolist())
            else:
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

    all_numbers = {position: numbers[at, :height] for at, position in enumerate(plain) if position not in late}
    all_codes: dict[int, Indices] = {position: codes[at, :height] for at, position in enumerate(coded)}
    if late:  # Their first word came after the first block, so their text is gone.
        again = np.hstack([encode(block.columns) for block in source.blocks(sorted(late))])
        all_codes.update(zip(sorted(late), again, strict=True))
    step = max(1, 4 * BLOCK_CELLS // height)
    for start in range(0, len(stored), step):
        values = _without_missing_codes(source, source.numbers(stored[start : start + step]))
        with np.errstate(over="ignore"):
            all_numbers.update(zip(stored[start : start + step], values.astype(precision, order="C"), strict=True))
    vocabulary = categories.to_series()
    del holder
    all_text = {position: pl.concat(parts) for position, *parts in zip(text, *texts, strict=True)}
    return Scan(np.concatenate(lines), all_text, all_numbers, all_codes, vocabulary, decimal, precision)


def _text_columns(source: Source, block: Block) -> list[pl.Series]:
    cells, height = as_text(stack(block.columns), source.form), len(block.lines)
    return [cells.slice(start, height) for start in range(0, len(cells), height)]


def _plain_numbers(source: Source, cells: pl.Series, width: int, decimal: str | None) -> tuple[Floats, Mask]:
    """Return stacked `cells` as columns × rows, and which columns hold more than plain numbers and gaps."""

    def parse(cells: pl.Series) -> Floats:
        # Files with semicolons come from where 1.234 is a thousand, so there a point needs proof.
        if decimal == "," or (decimal is None and source.separator == ";"):
            cells = cells.str.replace(".", "!", literal=True)
        return floats(cells.str.replace(",", ".", literal=True) if decimal == "," else cells)

    values = parse(cells)
    failed = np.zeros(width, bool)
    odd = np.flatnonzero(~np.isfinite(values) & cells.is_not_null().to_numpy())
    if len(odd):
        trimmed = cells.gather(odd).str.strip_chars(SPACES)
        values[odd] = parse(trimmed)
        missing = trimmed.is_in(missing_words(source.form, among_numbers=True)).to_numpy()
        values[odd[missing]] = np.nan
        failed[odd[~missing & ~np.isfinite(values[odd])] // (len(cells) // width)] = True
    return _without_missing_codes(source, values).reshape(width, -1), failed


def _without_missing_codes(source: Source, values: Floats) -> Floats:
    """Blank the numbers, such as -999, that the settings call missing."""
    if source.form.missing:
        values[np.isin(values, floats(pl.Series(source.form.missing).str.replace(",", ".")))] = np.nan
    return values
