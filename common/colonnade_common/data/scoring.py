"""Reading a table to score, as its party's part of the model knows it."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.table import TableSettings
from colonnade_common.data.codes import Coder
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.tables import Profile, Table, check_drift, read_table
from colonnade_common.data.tables.cells import match_categories
from colonnade_common.data.tables.drift import Drift
from colonnade_common.data.tables.reader import Wanted
from colonnade_common.progress import NOTICE
from colonnade_common.storage.state import State

log = logging.getLogger(__name__)

_LOGGED_COLUMNS = 10
_FARTHEST = 1e15  # deviations


@dataclass(frozen=True)
class Pipeline:
    """A party's saved way from its table to the columns that the model gets."""

    preparation: Preparation
    coder: Coder | None
    raw: bool  # the model takes missing cells as NaN

    @classmethod
    def from_state(cls, part: State, *, raw: bool, device: str) -> Self:
        coder = part["coder"] and Coder.from_state(part["coder"], device=device)
        return cls(Preparation.from_state(part["preparation"]), coder, raw)

    @cached_property
    def columns(self) -> dict[str, str]:
        return self.preparation.needed_columns

    def transform(self, features: pl.DataFrame, rows: Indices) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            prepared = self.preparation.transform(features, rows, keep_missing=self.raw)
        if not self.raw:  # a cell near the largest float must not overflow, and so fail the rows beside it
            prepared.clip(-_FARTHEST, _FARTHEST, out=prepared)
        return self.coder.transform(prepared) if self.coder else prepared

    def blanks(self, features: pl.DataFrame) -> dict[str, list[int]]:
        """Return, by column, the rows that the model gets as blank: they have no value, or an unknown category."""
        found, categories = {}, {} if self.preparation.design else self.preparation.cleaner.categories
        for column in features.get_columns():
            if column.name not in self.columns:
                continue
            if column.name in categories:
                cells, known = column.to_list(), set(categories[column.name])
                known.update(match_categories(set(cells) - {None}, known))
                found[column.name] = [row for row, cell in enumerate(cells) if cell not in known]
            elif column.has_nulls():
                found[column.name] = column.is_null().arg_true().to_list()
        return found

    def variants(self, features: pl.DataFrame, rows: Indices, columns: Sequence[Collection[str]]) -> list[Floats]:
        """Return `rows` as they are, and then with each set of `columns` blank in turn."""
        cells, places = {column.name: column.gather(rows) for column in features}, np.arange(len(rows))
        return [
            self.transform(pl.DataFrame({name: column for name, column in cells.items() if name not in blank}), places)
            for blank in ((), *columns)
        ]


def read_to_score(
    settings: TableSettings,
    part: State,
    columns: Mapping[str, str],
    *,
    section: str,
    text: Sequence[str] = (),
    dates: Sequence[str] = (),
    also: Sequence[str] = (),
    wanted: Wanted | None = None,
) -> Table:
    """Read `predict_data` as the table for training was read."""
    assert settings.predict_data is not None
    return read_table(
        settings.predict_data,
        settings,
        section=section,
        text=text,
        columns=columns,
        readings=Profile.from_state(part.get("profile")).readings,
        dates=dates,
        also=also,
        wanted=wanted,
    )


def compare_with_training(table: Table, part: State, *, section: str, accept: bool) -> dict[str, Any]:
    """Return the table's entries in its owner's summary, or refuse one that has plainly changed."""
    for note in table.notes:
        log.warning("%s", note)
    log_drift(drift := check_drift(table, Profile.from_state(part.get("profile")), section=section, accept=accept))
    entries = {"readings": table.describe_columns(), "stability": drift.stability, "shifted": drift.shifted}
    return {**entries, "notes": [*table.notes, *drift.notes]}


def log_drift(drift: Drift) -> None:
    for note in drift.notes:
        log.warning("%s", note)
    if drift.stability:
        log.log(NOTICE, "%s", drift.describe(_LOGGED_COLUMNS))
