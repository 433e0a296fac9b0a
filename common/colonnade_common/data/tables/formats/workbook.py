"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from colonnade_common.data.tables.cells import SPACES, quote, quote_some, stack
from colonnade_common.data.tables.formats.layout import SAMPLE_ROWS, find_header, refuse_totals
from colonnade_common.data.tables.formats.source import Block, Source


class Workbook(Source):
    def _read_sheet(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the sheet's cells as text, and as numbers."""
        import fastexcel

        try:
            book = fastexcel.read_excel(self.path.read_bytes())
            name = self.form.sheet
            choices = book.sheet_names
            if name is None:
                sheets = [book.load_sheet(choice, header_row=None, dtypes="string") for choice in choices]
                sheets = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
                if not sheets:
                    raise self.fault("is empty. Export it again.")
                # A sheet of one column holds notes.
                choices = [sheet.name for sheet in [sheet for sheet in sheets if sheet.width > 1] or sheets]
                name = choices[0] if len(choices) == 1 else None
                if name and len(sheets) > 1:
                    self.notes.append(f"Read the sheet {quote(name)}, the only table in {self.path.name}.")
            if name is None or name not in choices:
                cause = "has several sheets" if name is None else f"has no sheet {quote(name)}, only"
                remedy = self.setting("format.sheet", quote(choices[0]), f"--sheet {quote(choices[0])}")
                raise self.fault(f"{cause}: {quote_some(choices)}. To choose one, {remedy}.")
            return (
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars(),
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars(),
            )
        except (fastexcel.FastExcelError, OSError) as error:
            cause = str(error).splitlines()[0]
            raise self.fault(f"cannot be read as a workbook ({cause}). Save it again, with no password.") from None

    def _read_names(self) -> list[str]:
        text, numbers = self._read_sheet()
        if text.is_empty():
            raise self.fault("is empty. Export it again.")
        cells, exact = stack(text.get_columns()).fill_null(""), stack(numbers.get_columns())
        # The text of a number is rounded to nine decimals.
        rounded = (cells.cast(pl.Float64, strict=False) != exact).fill_null(False)
        cells = exact.cast(pl.String).zip_with(rounded, cells)
        filled = (cells.str.strip_chars(SPACES) != "").to_numpy().reshape(text.width, text.height)
        filled = filled & (np.arange(text.height) >= (self.form.skip_rows or 0))
        rows = np.flatnonzero(filled.any(axis=0))
        self._cells = cells
        self._starts = np.flatnonzero(filled.any(axis=1)) * text.height
        names, above = find_header(self, [cells.gather(self._starts + row).to_list() for row in rows[:SAMPLE_ROWS]])
        self._rows = rows[above:]
        return names

    def most_rows(self) -> int:
        return len(self._rows)

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        if len(self._rows):
            first, *columns = (self._cells.gather(self._starts[position] + self._rows) for position in (0, *positions))
            refuse_totals(self, first, int(self._rows[-1]) + 1)
            yield Block(columns, self._rows + 1)
