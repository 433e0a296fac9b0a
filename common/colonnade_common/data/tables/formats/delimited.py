"""CSV and its relatives, streamed in blocks.

The standard library parses them, because it accepts spaces before a quote and quotes within a cell, and knows the
line of a fault. It gets a line up to its last quote. The rest has nothing to parse, and stays whole until a block is
cut into cells, since making a Python string of each cell would take most of the time.
"""

import codecs
import csv
import gzip
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.cells import SPACES, count
from colonnade_common.data.tables.formats.layout import SAMPLE_ROWS, find_header, refuse_totals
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

_BREAK = "\r"  # no cell has one, since every kind of line end is read as "\n"

_Record = tuple[int, str]  # the line on which it starts, and its cells with `_BREAK` between them


class DelimitedText(Source):
    unit = "line"
    separator: str

    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        super().__init__(path.name, form, section)
        self._path = path
        self._open = gzip.open if path.suffix.lower() == ".gz" else open
        self._refuse_binary()
        skipped = form.skip_rows or 0
        hint = _EXCELS_HINT.fullmatch(next(self._lines(0), ""))
        if hint:
            skipped = max(skipped, 1)
        self.separator = form.separator or (hint[1] if hint else self._find_separator(skipped))
        self.usually_points = self.separator != ";"  # semicolons come from where 1.234 is a thousand
        sample = self._sample(skipped, self.separator)
        self.check_width(max((row.count(_BREAK) + 1 for _, row in sample), default=0))
        self.names, above = find_header(self, [row.split(_BREAK) for _, row in sample])
        self._first_line = sample[above - 1][0] if above else skipped + 1
        self._has_row_above = above > 0

    def most_rows(self) -> int:
        # Rows of bare separators are not counted: a spreadsheet may export a million of them.
        blank = f"{SPACES}{self.separator}"
        return sum(1 for line in self._lines(self._first_line - 1) if line.lstrip(blank))

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        width, last = len(self.names), None
        records = islice(self._records(self._first_line - 1, self.separator), self._has_row_above, None)

        def next_records() -> tuple[list[int], list[str]]:
            lines, rows, size = [], [], 0
            for line, row in records:
                lines.append(line)
                rows.append(row if row.count(_BREAK) == width - 1 else self._fitted(line, row))
                if (size := size + len(row)) > _BLOCK_CHARACTERS or len(rows) * width > BLOCK_CELLS:
                    break
            return lines, rows

        # Polars needs no interpreter lock, so the next block is parsed while it converts this one.
        with ThreadPoolExecutor(1) as ahead:
            coming = ahead.submit(next_records)
            while (block := coming.result())[0]:
                (lines, rows), coming = block, ahead.submit(next_records)
                cells = pl.Series(rows).str.split(_BREAK).explode(empty_as_null=False)
                stacked = cells.gather((np.array([0, *positions])[:, None] + np.arange(0, len(cells), width)).ravel())
                first, *columns = (stacked.slice(start, len(lines)) for start in range(0, len(stacked), len(lines)))
                last = first, lines[-1]
                yield Block(columns, np.array(lines))
        if last:
            refuse_totals(self, *last)

    def _fitted(self, line: int, row: str) -> str:
        """Drop the blank cells beyond the last column, and refuse any other difference."""
        width, found = len(self.names), row.count(_BREAK) + 1
        *cells, beyond = row.split(_BREAK, width)
        if found < width or beyond.strip(SPACES):
            raise self.fault(
                f"has {count(found, 'cell')} at line {line}, and {count(width, 'column')}. "
                "Give that line one cell for each column, with quotes around any cell that holds the "
                "separator, or delete it if it is not data."
            )
        return _BREAK.join(cells)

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
            yield from islice(iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), ""), skipped, None)

    def _records(self, skipped: int, separator: str, most_lines: float = math.inf) -> Iterator[_Record]:
        """Yield the records that are not blank."""
        lines, size = enumerate(self._lines(skipped), skipped + 1), 0
        unparsed: list[str] = []  # of the record's first line, the last piece first

        def limited(line: str) -> str:
            nonlocal size
            if (size := size + len(line)) > MAX_ROW_CHARACTERS:
                raise self.fault(
                    f"has a row at line {start} that is longer than the limit of {MAX_ROW_CHARACTERS:,} "
                    "characters. Look there for a quote that is never closed, or remove some columns."
                )
            return line

        def next_piece() -> str:
            """The parser asks for more than one only within a quoted cell."""
            if unparsed:
                return unparsed.pop()
            for _, line in lines:
                return limited(line)
            raise self.fault(f"has a quote at line {start} that is never closed. Close it or remove it.")

        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        parser = csv.reader(iter(next_piece, None), delimiter=separator, skipinitialspace=True)
        for start, line in lines:
            size, parsed, rest = 0, "", line
            # Several spaces are one separator, which only the parser knows.
            if '"' in limited(line) or separator == " ":
                end = -1 if separator == " " else line.find(separator, line.rfind('"'))
                unparsed[:] = [line[end:], line[:end]] if end > 0 else [line]
                parsed, rest = _BREAK.join(next(parser)), "".join(unparsed)
            if (row := parsed + rest.removesuffix("\n").replace(separator, _BREAK)).lstrip(SPACES):
                yield start, row
            if start - skipped > most_lines:
                return

    def _sample(self, skipped: int, separator: str) -> list[_Record]:
        sample, size = [], 0
        for record in islice(self._records(skipped, separator, _SAMPLE_LINES), SAMPLE_ROWS):
            sample.append(record)
            size += len(record[1])
            if size > MAX_ROW_CHARACTERS or (size > _SAMPLE_CHARACTERS and len(sample) > 10):
                break
        return sample

    def _find_separator(self, skipped: int) -> str:
        """Return the separator that gives the most rows one width."""
        scores = dict.fromkeys(_SEPARATORS, 0)
        for separator in _SEPARATORS:
            with suppress(DataError):  # Under the wrong separator, a quote can seem unclosed.
                widths = Counter(row.count(_BREAK) for _, row in self._sample(skipped, separator) if _BREAK in row)
                scores[separator] = max(widths.values(), default=0)
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] else ","
