"""What the readers of every format share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.cells import quote, remedy
from colonnade_common.data.tables.limits import MAX_COLUMNS
from colonnade_common.errors import DataError


@dataclass(frozen=True)
class Block:
    """Consecutive rows: the wanted columns as text, and each row's number in the file."""

    columns: list[pl.Series]
    lines: Indices


class Source(ABC):
    """An open table. `section` is its place in the config file, or None when the settings are command-line options."""

    unit = "row"
    separator: str | None = None
    names: list[str]
    # Positions of the columns whose type the format records.
    stored_as_numbers: frozenset[int] = frozenset()
    stored_as_categories: frozenset[int] = frozenset()
    stored_as_dates: frozenset[int] = frozenset()
    stored_as_seconds: frozenset[int] = frozenset()
    vectors: Mapping[str, list[int]] = MappingProxyType({})  # the positions of a stored vector's parts, by its name
    # Whether 1.234 in a text cell has decimals when no other cell shows the mark.
    usually_points = False

    def __init__(self, name: str, form: FormatSettings, section: str | None) -> None:
        self.name = name
        self.form = form
        self.section = section
        self.notes: list[str] = []

    @abstractmethod
    def most_rows(self) -> int:
        """Return the number of rows, or a little more."""

    @abstractmethod
    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        """Yield the columns at `positions`, without empty rows."""

    def numbers(self, positions: Sequence[int]) -> Floats:
        """Return columns × rows of some of `stored_as_numbers`."""
        raise NotImplementedError

    def stored_numbers(self, position: int) -> Floats | None:
        """Return the cells of a column that are stored as numbers, with NaN for the others, or None if none is."""
        return None

    def has_text(self, position: int) -> bool:
        """Return whether `blocks` can surely give the column."""
        return True

    def stored_type(self, position: int) -> str | None:
        """Return the type of a column whose numbers the file declares to be no quantities."""
        return (
            "category"
            if position in self.stored_as_categories
            else "date"
            if position in self.stored_as_dates
            else None
        )

    def value_labels(self, position: int) -> Mapping[float, str]:
        """Return the names that the file gives to a column's numbers."""
        return {}

    def labels_by_text(self, position: int) -> Mapping[str, str]:
        """Return the names that the file gives to a column's codes, which may be words too."""
        return {}

    def exact_below(self, position: int) -> float:
        """Return the size from which a stored whole number may have lost digits."""
        return 2.0**53

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise self.fault(
                f"has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Remove some, or divide the table."
            )

    def fault(self, problem: str) -> DataError:
        return DataError(f"{self.name} {problem}")

    def setting(self, key: str, value: str, option: str) -> str:
        return remedy(self.section, key, value, option)

    def type_setting(self, name: str, kind: str) -> str:
        return self.setting(f"types.{quote(name)}", f'"{kind}"', f"--type {quote(f'{name}={kind}')}")

    def exclude_setting(self, name: str) -> str:
        return self.setting("exclude", f"[{quote(name)}]", f"--drop {quote(name)}")

    def limits_setting(self) -> str:
        return self.setting("format.detection_limits", '"limit" or "half"', "--detection-limits limit, or half")

    def missing_setting(self, name: str, code: float) -> str:
        option = f"--missing-in {quote(f'{name}={code:.10g}')}"
        return self.setting(f"format.missing_in.{quote(name)}", f'["{code:.10g}"]', option)
