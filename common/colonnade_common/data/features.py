"""A party's whole way from its table to the columns that a model gets."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.constraints import Constraints
from colonnade_common.data.codes import Coder
from colonnade_common.data.description import Description, check_constrained
from colonnade_common.data.partition import Partition
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.signals import Rows, batches
from colonnade_common.data.tables import Table
from colonnade_common.errors import ConfigError, quote
from colonnade_common.storage.state import State


@dataclass(frozen=True)
class Features:
    """`rows` are the party's own, in the job's order. Only before they are coded can they be signals."""

    rows: Partition[Rows]
    preparation: Preparation | None  # none, for signals
    coder: Coder | None = None

    @classmethod
    def of(cls, preparation: Preparation, table: Table, rows: Partition[Indices], *, raw: bool = False) -> Self:
        """With `raw`, missing cells stay NaN, and values are as they were read, unless a step changes them.

        Standardising would lose the differences among all other cells beside one extreme value.
        """
        if raw and (not preparation.steps or preparation.steps.only_filters):
            cleaner, width = preparation.cleaner, len(preparation.cleaner.mean)
            unscaled = replace(cleaner, mean=np.zeros(width), deviation=np.ones(width), dtype="float64")
            preparation = replace(preparation, cleaner=unscaled)
        return cls(rows.map(lambda part: preparation.transform(table.features, part, keep_missing=raw)), preparation)

    @property
    def names(self) -> list[str]:
        source = self.coder or self.preparation
        return source.names if source else []

    @property
    def width(self) -> int:
        return int(np.prod(self.rows.train.shape[1:]))

    @property
    def centres(self) -> Floats:
        """Of the first columns, which are pieces of interactions across parties."""
        return self.preparation.centres if self.preparation else np.empty(0)

    def coded(self, coder: Coder | None) -> "Features":
        return Features(self.rows.map(coder.transform), self.preparation, coder) if coder else self

    def described(self, constraints: Constraints, *, marks: Sequence[str] = (), rare_rows: int) -> Description:
        """`marks` has the name of the column that marks absence, if there is one."""
        names, preparation = [*self.names, *marks], self.preparation
        if not preparation:
            check_constrained(constraints, {})
            return Description(names, rare_rows=rare_rows, marks_absence=bool(marks))
        cleaner = preparation.cleaner
        check_constrained(constraints, cleaner.columns)
        for name in constraints.monotone:
            if name in preparation.needed_columns and name not in names:
                raise ConfigError(
                    f"monotone names {quote(name)}, which a step turns into other columns, so no constraint could "
                    "hold. Remove the step, or the constraint."
                )
        sources = dict(zip(cleaner.names, cleaner.sources, strict=True))
        return Description(names, sources, cleaner.columns, cleaner.categories, constraints, rare_rows, bool(marks))

    def state(self) -> State:
        return {
            "preparation": self.preparation and self.preparation.state(),
            "coder": self.coder and self.coder.state(),
        }


def cells_digest(table: Table, rows: Indices, signals: Rows | None = None) -> str:
    """Return a fingerprint by which a resumed job recognises its cells."""
    digest = hashlib.sha256()
    for column in table.features:
        cells = column.gather(rows)
        digest.update(column.name.encode() + cells.is_null().to_numpy().tobytes())
        if column.dtype.is_numeric():
            digest.update(cells.fill_null(0).to_numpy().tobytes())
        else:
            digest.update(cells.cast(pl.String).str.join("\0").item().encode())
    for batch in batches(signals) if signals is not None else ():
        digest.update(batch.tobytes())
    return digest.hexdigest()
