"""The files of SPSS, Stata and SAS."""

import codecs
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.formats.display_formats import as_declared
from colonnade_common.data.tables.formats.layout import tidy_names
from colonnade_common.data.tables.formats.typed import TypedSource, cell_text, column_of, paired

# By ending: the program, and pyreadstat's function.
PROGRAMS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}


class StatisticalFile(TypedSource):
    """A column holds categories if all its values have labels, or if it is nominal and most do."""

    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        super().__init__(path.name, form, section)
        program = PROGRAMS[path.suffix.lower()][0]
        cells, details = self._read(path)
        self.names = tidy_names(list(cells))
        self._exact_below = [_exact_below(details, name, program) for name in cells]
        self._labels = [details.variable_value_labels.get(name, {}) for name in cells]
        columns, categories = [], set()
        for position, (name, values) in enumerate(cells.items()):
            column = as_declared(column_of(list(values)), details.original_variable_types[name] or "", program)
            if labels := self._labels[position]:
                column = _labelled(column, values, labels)
                present, nominal = set(values) - {None}, details.variable_measure[name] == "nominal"
                if len(present - set(labels)) < (len(present) / 2 if nominal else 1):
                    categories.add(position)
            columns.append(column)
        self._hold(columns)
        self.stored_as_categories = frozenset(categories)

    def value_labels(self, position: int) -> Mapping[float, str]:
        return {code: label.strip() for code, label in self._labels[position].items() if not isinstance(code, str)}

    def labels_by_text(self, position: int) -> Mapping[str, str]:
        return {cell_text(code) or "": label.strip() for code, label in self._labels[position].items() if label}

    def exact_below(self, position: int) -> float:
        return self._exact_below[position]

    def _read(self, path: Path) -> tuple[dict[str, Any], Any]:
        import pyreadstat

        program, function = PROGRAMS[path.suffix.lower()]
        encoding = None if self.form.encoding == "utf-8" else codecs.lookup(self.form.encoding).name
        read = partial(
            getattr(pyreadstat, function),
            path,
            output_format="dict",
            encoding=encoding,
            disable_datetime_conversion=True,
        )
        try:
            self.check_width(read(metadataonly=True)[1].number_columns)
            cells, details = read()
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OSError, ValueError, OverflowError) as error:
            if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                remedy = self.setting("format.encoding", '"cp1252"', "--encoding cp1252")
                raise self.fault(
                    f"has text that is not {self.form.encoding}. Name its encoding: for Western Windows, {remedy}."
                ) from None
            raise self.fault(f"cannot be read as a file of {program} ({error}). Export it again.") from None
        return cells, details


def _labelled(column: pl.Series, cells: Sequence[Any], labels: Mapping[Any, str]) -> pl.Series:
    """A cell that has a label keeps its number, and takes the label for its text."""
    named = pl.Series([labels.get(cell) or None for cell in cells], dtype=pl.String)
    if isinstance(column.dtype, pl.Struct):
        return paired(column.struct[0], named.fill_null(column.struct[1]), column.dtype)
    text = named.fill_null(pl.Series(map(cell_text, cells), dtype=pl.String))
    return paired(column, text) if column.dtype.is_numeric() else text


def _exact_below(details: Any, name: str, program: str) -> float:
    if program == "SAS":  # a number may be stored in fewer than eight bytes
        return float(2 ** (8 * min(details.variable_storage_width[name] or 8, 8) - 11))
    return 2.0**24 if details.readstat_variable_types[name] == "float" else 2.0**53
