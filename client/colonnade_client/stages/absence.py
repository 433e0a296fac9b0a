"""What stands for a person whom an optional client lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Floats, Indices
from colonnade_common.data.contrast import Contrast, RowMarks
from colonnade_common.data.expressions import Cells
from colonnade_common.data.features import Features
from colonnade_common.data.tables import Table
from colonnade_common.errors import ConfigError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.jobs.request import Request
from colonnade_common.models.marking import Marking
from colonnade_common.shares.disclosure import RARE_ROWS

MARK = "(absent)"
ABSENT = -2  # in the order of a joined table: a person before their first event


@dataclass(frozen=True)
class Absence:
    """Blank cells, with a further column that marks them; or the `zeros` of a site for which absence means zero."""

    blank: float
    zeros: Floats | None  # prepared

    @classmethod
    def of(cls, request: Request, zeros: Floats | None) -> Self | None:
        return cls(np.nan if request.spec.raw_columns else 0, zeros) if request.optional else None

    @property
    def marks(self) -> list[str]:
        return [MARK] * (self.zeros is None)

    def present(self, values: Array) -> Array:
        return np.pad(values, ((0, 0), (0, len(self.marks))))

    def row(self, like: Array) -> Array:
        """Return one row, as wide as `present(like)`."""
        cells = [*[self.blank] * like.shape[1], 1] if self.zeros is None else self.zeros
        return np.array([cells], like.dtype)


def prepared_zeros(site: ClientSettings, request: Request, table: pl.DataFrame, features: Features) -> Floats | None:
    if not (request.optional and site.absent == "zero"):
        return None
    if features.preparation is None:
        raise ConfigError('a signal cannot be zero for being absent. Remove absent = "zero".')
    row = features.preparation.transform(
        with_absent_row(table[:0]), np.arange(1), keep_missing=request.spec.raw_columns
    )
    zeros: Floats = np.asarray(features.coder.transform(row) if features.coder else row)[0]
    return zeros


def cells_of(site: ClientSettings, name: str, table: Table, rows: Indices, *, optional: bool = False) -> Cells:
    """For an `optional` client, a last row stands for those whom it lacks."""
    features, ids = table.features, table.ids.gather(rows).extend_constant(None, int(optional))
    own = features[rows] if features.width else features
    if optional and features.width:
        own = with_absent_row(own) if site.absent == "zero" else pl.concat([own, own.clear(1)])
    return Cells(own, len(rows) + optional, name, least=max(site.policy.rare_rows, RARE_ROWS), ids=ids)


def joined_marks(
    site: ClientSettings, noted: RowMarks, contrasts: Sequence[Contrast], order: Indices | None, *, optional: bool
) -> Marking:
    """Return the marks at each place of the joined table. They have a last row if the client is `optional`."""
    assert order is not None
    if optional:
        order = np.append(np.where(order == ABSENT, noted.rows - 1, order), noted.rows - 1)
    return Marking.of(noted, contrasts, order=order, rare_rows=site.policy.rare_rows, min_rows=site.policy.min_rows)


def with_absent_row(features: pl.DataFrame) -> pl.DataFrame:
    """Add a row with 0 for each number, and every other cell blank."""
    zeros = {
        column.name: pl.Series([0 if column.dtype.is_numeric() else None]).cast(column.dtype) for column in features
    }
    return pl.concat([features, pl.DataFrame(zeros)])
