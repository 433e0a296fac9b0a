"""Excel and OpenDocument workbooks."""

import zipfile
from pathlib import Path

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.cells import SPACES, quote, quote_some
from colonnade_common.data.tables.formats.layout import SAMPLE_ROWS, find_header, refuse_totals
from colonnade_common.data.tables.formats.typed import TypedSource, cell_text, column_of
from colonnade_common.data.tables.limits import MAX_WORKBOOK_BYTES


class Workbook(TypedSource):
    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        super().__init__(path.name, form, section)
        try:
            self._check_size(path)
            with path.open("rb") as file:
                sheet = self._choose(CalamineWorkbook.from_filelike(file))
        except (CalamineError, OSError, zipfile.BadZipFile) as error:
            raise self.fault(
                f"cannot be read as a workbook ({str(error).splitlines()[0]}). "
                "Save it again, with no password and no stray cell far from the table."
            ) from None
        rows: dict[int, list[object]] = {}
        for line, cells in enumerate(sheet.iter_rows() if sheet.height else (), 1):
            row = [None if isinstance(cell, str) and not cell.strip(SPACES) else cell for cell in cells]
            if line > (form.skip_rows or 0) and row.count(None) < len(row):
                rows[line] = [*row]
        columns = [column for column in zip(*rows.values(), strict=True) if column.count(None) < len(column)]
        top = zip(*(column[:SAMPLE_ROWS] for column in columns), strict=True)
        self.names, above = find_header(self, [[cell_text(cell) or "" for cell in row] for row in top])
        self._hold([column_of(column[above:]) for column in columns], np.array(list(rows)[above:], int))
        if len(self._lines):
            first = pl.Series(map(cell_text, columns[0][above:]), dtype=pl.String)
            refuse_totals(self, first, int(self._lines[-1]))

    def exact_below(self, position: int) -> float:
        return 1e15  # a spreadsheet keeps 15 digits

    def _check_size(self, path: Path) -> None:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
            if size > MAX_WORKBOOK_BYTES:
                raise self.fault(
                    f"unpacks to {size / 1e6:,.0f} MB, and the limit is {MAX_WORKBOOK_BYTES / 1e6:,.0f} MB. "
                    "Save the table as CSV or Parquet."
                )

    def _choose(self, book: CalamineWorkbook) -> CalamineSheet:
        name, choices = self.form.sheet, book.sheet_names
        if name in choices:
            return book.get_sheet_by_name(name)
        if name is None:
            sheets = [
                book.get_sheet_by_name(entry.name)
                for entry in book.sheets_metadata
                if (entry.typ, entry.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
            sheets = [sheet for sheet in sheets if sheet.height]
            tables = [sheet for sheet in sheets if sheet.width > 1] or sheets  # a sheet of one column holds notes
            if not tables:
                raise self.fault("is empty. Export it again.")
            if len(tables) == 1:
                if len(sheets) > 1:
                    self.notes.append(f"Read the sheet {quote(tables[0].name)}, the only table in {self.name}.")
                return tables[0]
            choices = [sheet.name for sheet in tables]
        cause = "has several sheets" if name is None else f"has no sheet {quote(name)}, only"
        remedy = self.setting("format.sheet", quote(choices[0]), f"--sheet {quote(choices[0])}")
        raise self.fault(f"{cause}: {quote_some(choices)}. To choose one, {remedy}.")
