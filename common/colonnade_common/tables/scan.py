"""One pass over a file that leaves each column in a compact form: floats, codes into a shared vocabulary, or text."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.tables.cells import SPACES, as_text, missing_words, stack
from colonnade_common.tables.formats.source import Block, Source
from colonnade_common.tables.limits import BLOCK_CELLS, MAX_FLOAT64_CELLS
from colonnade_common.tables.spellings import find_decimal_mark, floats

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
    precision: type[np.floating] = np.float64
    decimal: str | None = source.form.decimal
    plain = [position for position in written if position not in worded]
    coded = [position for position in written if position in worded]
    late: set[int] = set()
    lines, texts, numbers, codes = [], [], [], []
    height = 0

    def encode(columns: Sequence[pl.Series]) -> Indices:
        return stack(columns).fill_null("").cast(encoded).to_physical().to_numpy().reshape(len(columns), -1)

    for block in source.blocks(positions):
        columns = dict(zip(positions, block.columns, strict=True))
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
            numbers.append(values)
        if coded:
            codes.append(encode([columns[position] for position in coded]))
        if text:
            texts.append(_text_columns(source, Block([columns[position] for position in text], block.lines)))
        lines.append(block.lines)
        height += len(block.lines)
        if not exact and height * len(features) > MAX_FLOAT64_CELLS:
            precision = np.float32
            with np.errstate(over="ignore"):
                numbers = [part.astype(precision, copy=False) for part in numbers]
    if not height:
        raise source.fault("has no rows of data. Export it again.")

    all_numbers = {position: row for position, row in _join(plain, numbers, height).items() if position not in late}
    all_codes = _join(coded, codes, height)
    if late:  # Their first word came after the first block, so their text is gone.
        all_codes |= _join(sorted(late), [encode(block.columns) for block in source.blocks(sorted(late))], height)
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


def _join(positions: Sequence[int], parts: list[Array], height: int) -> dict[int, Array]:
    """Join blocks of columns × rows, freeing each as it goes so that the table is never held twice."""
    if not positions:
        return {}
    whole = np.empty((len(positions), height), parts[-1].dtype)
    while parts:
        part = parts.pop()
        whole[:, height - part.shape[1] : height] = part
        height -= part.shape[1]
    return dict(zip(positions, whole, strict=True))
