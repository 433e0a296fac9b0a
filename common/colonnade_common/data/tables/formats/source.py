"""What the readers of every format share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.cells import quote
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
    stored_as_numbers: frozenset[int] = frozenset()

    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        self.path = path
        self.form = form
        self.section = section
        self.notes: list[str] = []
        self.names = self._read_names()

    @abstractmethod
    def _read_names(self) -> list[str]: ...

    @abstractmethod
    def most_rows(self) -> int:
        """Return the number of rows, or a little more."""

    @abstractmethod
    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        """Yield the columns at `positions`, without empty rows."""

    def numbers(self, positions: Sequence[int]) -> Floats:
        """Return columns × rows of some of `stored_as_numbers`."""
        raise NotImplementedError

    def fault(self, problem: str) -> DataError:
        return DataError(f"{self.path.name} {problem}")

    def setting(self, key: str, value: str, option: str) -> str:
        """Word a remedy for the place where the user gave the settings."""
        return f"set {key} = {value} under [{self.section}]" if self.section else f"pass {option}"

    def type_setting(self, name: str, kind: str) -> str:
        return self.setting(f"types.{quote(name)}", f'"{kind}"', f"--type {quote(f'{name}={kind}')}")
