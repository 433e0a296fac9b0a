"""CSV and its relatives, streamed in blocks.

Polars reads the blocks that follow RFC 4180 with one row to a line. The standard library's slower parser takes
the others: it accepts spaces before a quote and quotes within a cell, and knows the line of a fault.
"""

import csv
import gzip
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import TextIO

import numpy as np
import polars as pl

from colonnade_common.data.tables.cells import SPACES, count
from colonnade_common.data.tables.formats.layout import SAMPLE_ROWS, find_header, is_blank, refuse_totals
from colonnade_common.data.tables.formats.source import Block, Source

# A tie goes to the earliest: commas are common within cells, and the others are not.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS = 1 << 20
_BLOCK_CHARACTERS = 8 << 20


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Yield each record, and how many lines have been read by its end."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for record in reader:
        yield record, reader.line_num


def _find_separator(lines: Sequence[str]) -> str:
    def regularity(separator: str) -> int:
        if not any(separator in line for line in lines):
            return 0
        try:
            widths = Counter(len(row) for row, _ in _records(lines, separator) if not is_blank(row))
        except csv.Error:
            return 0
        return max((rows for width, rows in widths.items() if width > 1), default=0)

    scores = {separator: regularity(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 1 else ","


class DelimitedText(Source):
    unit = "line"
    separator: str

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        encoding = self.form.encoding
        try:
            with opener(self.path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
                yield file
        except UnicodeError:
            remedy = self.setting("format.encoding", '"cp1252"', "--encoding cp1252")
            raise self.fault(
                f"is not {encoding} text. Save it as CSV in UTF-8, or name its encoding: {remedy} "
                'for a file from Western Windows, or "utf-16" for Excel\'s "Unicode text".'
            ) from None
        except csv.Error as error:
            raise self.fault(f"is not valid CSV ({error}). Look for a quote that is never closed.") from None
        except (OSError, EOFError, zlib.error) as error:
            raise self.fault(f"cannot be read ({error}). Check its permissions, or export it again.") from None

    def _read_names(self) -> list[str]:
        skipped = self.form.skip_rows or 0
        lines: list[str] = []
        size = 0
        with self._open() as file:
            for line in islice(file, skipped, skipped + 4 * SAMPLE_ROWS):
                lines.append(line)
                size += len(line)
                if size > _SAMPLE_CHARACTERS and len(lines) > 10:
                    break
            if lines and lines[0].lower().startswith("sep="):  # a hint that Excel reads
                lines[0] = "\n"
            self.separator = self.form.separator or _find_separator(lines)
            records = (record for record in _records(lines, self.separator) if not is_blank(record[0]))
            sample = list(islice(records, SAMPLE_ROWS))
        names, above = find_header(self, [row for row, _ in sample])
        self._lines_above = skipped + (
            sample[above - 1][1] if above else lines.index("\n") + 1 if lines[0] == "\n" else 0
        )
        return names

    def most_rows(self) -> int:
        # Rows of bare separators are not counted: a spreadsheet may export a million of them.
        blank = f"{SPACES}{self.separator}"
        with self._open() as file:
            return sum(1 for line in islice(file, self._lines_above, None) if line.lstrip(blank))

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        wanted = [0, *positions]
        last = None
        with self._open() as file:
            done = sum(1 for _ in islice(file, self._lines_above))
            while lines := file.readlines(_BLOCK_CHARACTERS):
                block, used = self._read_regular(lines, wanted, done) or self._read_irregular(lines, file, wanted, done)
                done += used
                if len(block.lines):
                    last = block.columns[0], int(block.lines[-1])
                    yield Block(block.columns[1:], block.lines)
        if last:
            refuse_totals(self, *last)

    def _read_regular(self, lines: list[str], wanted: Sequence[int], done: int) -> tuple[Block, int] | None:
        blank = f'{SPACES}{self.separator}"'
        kept = [index for index, line in enumerate(lines) if line.lstrip(blank)]
        rows = [lines[index] for index in kept]
        text = "".join(rows)
        if not rows or self.separator == " ":
            return None
        if '"' in text:
            mark = f"\\x{ord(self.separator):02x}"
            cell = f'(?:"(?:[^"\\n]|"")*"|[^"{mark}]*)'
            quoted = pl.Series(rows)
            if not quoted.str.contains(f"^{cell}(?:{mark}{cell})*\\n?$").all():
                return None
            rows = quoted.str.replace_all('"[^"]*"', "").to_list()
        if any(row.count(self.separator) != len(self.names) - 1 for row in rows):
            return None
        schema = dict.fromkeys(map(str, range(len(self.names))), pl.String)
        # The header line stops Polars from taking the first cell for a byte-order mark or a compressed stream.
        content = f"{self.separator.join(schema)}\n{text}".encode()
        columns = pl.read_csv(content, separator=self.separator, infer_schema=False).get_columns()
        return Block([columns[position] for position in wanted], np.array(kept) + done + 1), len(lines)

    def _read_irregular(self, lines: list[str], rest: TextIO, wanted: Sequence[int], done: int) -> tuple[Block, int]:
        width = len(self.names)
        rows, starts, used = [], [], 0
        # A last record may run on into `rest`. Only an unclosed quote swallows the extra line after that.
        for row, end in _records(chain(lines, iter(rest.readline, ""), ["\ufffe"]), self.separator):
            start, used = done + used + 1, end
            if row and row[-1].endswith("\ufffe"):
                raise self.fault(f"has a quote at line {start} that is never closed. Close it or remove it.")
            if not is_blank(row):
                if len(row) < width or not is_blank(row[width:]):
                    raise self.fault(
                        f"has {count(len(row), 'cell')} at line {start}, and {count(width, 'column')}. "
                        "Give that line one cell for each column, with quotes around any cell that holds the "
                        "separator, or delete it if it is not data."
                    )
                rows.append(row)
                starts.append(start)
            if used >= len(lines):
                break
        columns = [pl.Series([row[position] for row in rows], dtype=pl.String) for position in wanted]
        return Block(columns, np.array(starts)), used
