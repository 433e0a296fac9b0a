"""Rows that a program hands over, such as those of an HTTP request."""

from collections.abc import Mapping, Sequence

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.cells import quote
from colonnade_common.data.tables.formats.typed import TypedSource, column_of

Record = Mapping[str, object]


class Records(TypedSource):
    """Only `names` are read. Every row must have each of them, so that a misspelt one cannot pass for a blank."""

    usually_points = True

    def __init__(self, rows: Sequence[Record], names: Sequence[str], form: FormatSettings, section: str) -> None:
        super().__init__("the request", form, section)
        self.names = list(dict.fromkeys(names))
        for number, row in enumerate(rows, 1):
            if lacking := [name for name in self.names if name not in row]:
                raise self.fault(f"lacks {quote(lacking[0])} in row {number}. For a blank cell, give null.")
        self._hold([column_of([row[name] for row in rows]) for name in self.names])
