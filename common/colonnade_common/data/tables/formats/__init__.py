"""One reader for each kind of file. They all give blocks of text cells, so that every format is typed alike."""

from pathlib import Path

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.formats.delimited import DelimitedText
from colonnade_common.data.tables.formats.matlab import Matlab
from colonnade_common.data.tables.formats.parquet import Parquet
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.formats.workbook import Workbook
from colonnade_common.data.tables.limits import MAX_COLUMNS
from colonnade_common.errors import DataError

_BY_SUFFIX: dict[str, type[Source]] = {
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), Workbook),
    ".mat": Matlab,
}


def open_source(path: Path, form: FormatSettings, section: str | None) -> Source:
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise DataError(f"{path} {cause}. Correct the path{f' under [{section}]' if section else ''}.")
    source = _BY_SUFFIX.get(path.suffix.lower(), DelimitedText)(path, form, section)
    if len(source.names) > MAX_COLUMNS:
        raise source.fault(
            f"has {len(source.names):,} columns, and the limit is {MAX_COLUMNS:,}. Remove some, or divide the table."
        )
    return source
