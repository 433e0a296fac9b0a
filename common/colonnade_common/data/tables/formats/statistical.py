"""The files of SPSS, Stata and SAS."""

from pathlib import Path
from typing import Any

import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.formats.layout import tidy_names
from colonnade_common.data.tables.formats.typed import TypedSource, cell_text, column_of, mixed

# By ending: the program, and pyreadstat's function.
PROGRAMS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}


class StatisticalFile(TypedSource):
    """A column whose values all have labels holds categories, named by those labels."""

    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        import pyreadstat

        super().__init__(path.name, form, section)
        program, function = PROGRAMS[path.suffix.lower()]
        options = {"output_format": "dict", "encoding": None if form.encoding == "utf-8" else form.encoding}
        read = getattr(pyreadstat, function)
        try:
            self.check_width(read(path, metadataonly=True, **options)[1].number_columns)
            cells, details = read(path, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OSError, ValueError, OverflowError) as error:
            raise self.fault(f"cannot be read as a file of {program} ({error}). Export it again.") from None
        self.names = tidy_names(list(cells))
        self._exact_below = [_exact_below(details, name, program) for name in cells]
        labels = [details.variable_value_labels.get(name, {}) for name in cells]
        columns = [list(column) for column in cells.values()]
        self._hold([_labelled(*pair) for pair in zip(columns, labels, strict=True)])
        self.stored_as_categories = frozenset(
            at for at, column in enumerate(columns) if labels[at] and set(column) - {None} <= set(labels[at])
        )

    def exact_below(self, position: int) -> float:
        return self._exact_below[position]


def _labelled(cells: list[Any], labels: dict[Any, str]) -> pl.Series:
    if not labels:
        return column_of(cells)
    numbers = pl.Series([cell if isinstance(cell, int | float) else None for cell in cells], dtype=pl.Float64)
    return mixed(numbers, pl.Series([labels.get(cell) or cell_text(cell) for cell in cells], dtype=pl.String))


def _exact_below(details: Any, name: str, program: str) -> float:
    if program == "SAS":  # a number may be stored in fewer than eight bytes
        return float(2 ** (8 * min(details.variable_storage_width[name] or 8, 8) - 11))
    return 2.0**24 if details.readstat_variable_types[name] == "float" else 2.0**53
