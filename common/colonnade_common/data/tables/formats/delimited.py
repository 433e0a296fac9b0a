"""CSV and its relatives, streamed in blocks.

The standard library parses them, because it accepts spaces before a quote and quotes within a cell, and knows the
line of a fault.
"""

import codecs
import csv
import gzip
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.cells import SPACES, count
from colonnade_common.data.tables.formats.layout import SAMPLE_ROWS, find_header, is_blank, refuse_totals
from colonnade_common.data.tables.formats.source import Block, Source
from colonnade_common.data.tables.limits import BLOCK_CELLS, MAX_ROW_CHARACTERS
from colonnade_common.errors import DataError

# A tie goes to the earliest: commas are common within cells, and the others are not.
_SEPARATORS = "\t;|,"
_EXCELS_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)
_HEAD_BYTES = 8192
_SAMPLE_LINES = 10_000
_SAMPLE_CHARACTERS = 1 << 20
_BLOCK_CHARACTERS = 8 << 20

_Record = tuple[int, list[str]]  # the line on which it starts, and its cells


class DelimitedText(Source):
    unit = "line"
    separator: str

    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        super().__init__(path.name, form, section)
        self._path = path
        self._open = gzip.open if path.suffix.lower() == ".gz" else open
        self._characters = 0  # parsed so far
        self._refuse_binary()
        skipped = form.skip_rows or 0
        hint = _EXCELS_HINT.fullmatch(next(self._lines(0), ""))
        if hint:
            skipped = max(skipped, 1)
        self.separator = form.separator or (hint[1] if hint else self._find_separator(skipped))
        sample = self._sample(skipped, self.separator)
        self.check_width(max((len(row) for _, row in sample), default=0))
        self.names, above = find_header(self, [row for _, row in sample])
        self._first_line = sample[above - 1][0] if above else skipped + 1
        self._has_row_above = above > 0

    def most_rows(self) -> int:
        # Rows of bare separators are not counted: a spreadsheet may export a million of them.
        blank = f"{SPACES}{self.separator}"
        return sum(1 for line in self._lines(self._first_line - 1) if line.lstrip(blank))

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        width, last = len(self.names), None
        records = islice(self._records(self._first_line - 1, self.separator), self._has_row_above, None)
        while True:
            cells: list[str] = []
            lines, end = [], self._characters + _BLOCK_CHARACTERS
            for line, row in records:
                if len(row) != width and (len(row) < width or not is_blank(row[width:])):
                    raise self.fault(
                        f"has {count(len(row), 'cell')} at line {line}, and {count(width, 'column')}. "
                        "Give that line one cell for each column, with quotes around any cell that holds the "
                        "separator, or delete it if it is not data."
                    )
                cells += row if len(row) == width else row[:width]
                lines.append(line)
                if self._characters > end or len(cells) > BLOCK_CELLS:
                    break
            if not lines:
                break
            # One conversion for the block, in the order of the columns.
            order = (np.array([0, *positions])[:, None] + np.arange(0, len(cells), width)).ravel()
            stacked = pl.Series(cells, dtype=pl.String).gather(order)
            first, *columns = (stacked.slice(start, len(lines)) for start in range(0, len(stacked), len(lines)))
            last = first, lines[-1]
            yield Block(columns, np.array(lines))
        if last:
            refuse_totals(self, *last)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            remedy = self.setting("format.encoding", '"cp1252"', "--encoding cp1252")
            raise self.fault(
                f"is not {self.form.encoding} text. Save it as CSV in UTF-8, or name its encoding: {remedy} "
                'for a file from Western Windows, or "utf-16" for Excel\'s "Unicode text".'
            ) from None
        except (OSError, EOFError, zlib.error) as error:
            raise self.fault(f"cannot be read ({error}). Check its permissions, or export it again.") from None

    def _refuse_binary(self) -> None:
        with self._reading(), self._open(self._path, "rb") as file:
            head = file.read(_HEAD_BYTES)
        assert isinstance(head, bytes)
        if "\0" in "aa".encode(self.form.encoding).decode("latin-1"):
            return  # such an encoding is full of control bytes
        text = head.rstrip(b"\0").replace((self.form.separator or "").encode(), b"")
        controls = len(re.findall(rb"[\x01-\x08\x0e-\x19\x1c-\x1e]", text))
        binary = controls > len(text) / 50 or b"\0\0\0" in text or text.startswith(b"%PDF")
        if binary and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise self.fault(
                "is a binary file, not text. Export the table as CSV or Parquet. If it is a workbook, or a file of "
                "Parquet, SPSS, Stata or SAS, or is gzipped, give it the usual ending."
            )

    def _lines(self, skipped: int) -> Iterator[str]:
        """A line past the limit comes in pieces, and `_records` refuses it."""
        encoding = "utf-8-sig" if self.form.encoding == "utf-8" else self.form.encoding
        with self._reading(), self._open(self._path, "rt", encoding=encoding) as file:
            yield from islice(iter(lambda: str(file.readline(MAX_ROW_CHARACTERS + 1)), ""), skipped, None)

    def _records(self, skipped: int, separator: str, most_lines: float = math.inf) -> Iterator[_Record]:
        """Yield the records that are not blank."""
        start, size = skipped + 1, 0  # of the record being parsed

        def lines() -> Iterator[str]:
            nonlocal size
            for line in self._lines(skipped):
                size += len(line)
                if size > MAX_ROW_CHARACTERS:
                    raise self.fault(
                        f"has a row at line {start} that is longer than the limit of {MAX_ROW_CHARACTERS:,} "
                        "characters. Look there for a quote that is never closed, or remove some columns."
                    )
                yield line
            if size:
                raise self.fault(f"has a quote at line {start} that is never closed. Close it or remove it.")

        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
        for row in reader:
            self._characters += size
            if row and (row[0].strip(SPACES) or not is_blank(row)):
                yield start, row
            start, size = skipped + reader.line_num + 1, 0
            if reader.line_num > most_lines:
                return

    def _sample(self, skipped: int, separator: str) -> list[_Record]:
        sample, begun = [], self._characters
        for record in islice(self._records(skipped, separator, _SAMPLE_LINES), SAMPLE_ROWS):
            sample.append(record)
            size = self._characters - begun
            if size > MAX_ROW_CHARACTERS or (size > _SAMPLE_CHARACTERS and len(sample) > 10):
                break
        return sample

    def _find_separator(self, skipped: int) -> str:
        """Return the separator that gives the most rows one width."""
        scores = dict.fromkeys(_SEPARATORS, 0)
        for separator in _SEPARATORS:
            with suppress(DataError):  # Under the wrong separator, a quote can seem unclosed.
                widths = Counter(len(row) for _, row in self._sample(skipped, separator) if len(row) > 1)
                scores[separator] = max(widths.values(), default=0)
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] else ","
