"""One reader for each kind of table."""

from collections.abc import Callable
from pathlib import Path

from colonnade_common.config.table import FormatSettings, Location, QuerySettings
from colonnade_common.data.tables.formats.database import Query
from colonnade_common.data.tables.formats.delimited import DelimitedText
from colonnade_common.data.tables.formats.matlab import Matlab
from colonnade_common.data.tables.formats.parquet import Parquet
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.formats.statistical import PROGRAMS, StatisticalFile
from colonnade_common.data.tables.formats.workbook import Workbook
from colonnade_common.errors import DataError

_BY_SUFFIX: dict[str, Callable[[Path, FormatSettings, str | None], Source]] = {
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), Workbook),
    **dict.fromkeys(PROGRAMS, StatisticalFile),
    ".mat": Matlab,
}


def source_at(location: Location, form: FormatSettings, section: str | None) -> Source:
    if isinstance(location, QuerySettings):
        return Query(location, form, section)
    if location.is_dir():
        return Parquet(location, form, section)
    if not location.is_file():
        cause = "is not a file" if location.exists() else "does not exist"
        raise DataError(f"{location} {cause}. Correct the path{f' under [{section}]' if section else ''}.")
    return _BY_SUFFIX.get(location.suffix.lower(), DelimitedText)(location, form, section)
