"""What the parties bring to an analysis beside their columns: marks on their rows, and pieces of interactions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.config.analysis import MAX_CLAUSES, MAX_TERMS
from colonnade_common.config.base import Settings
from colonnade_common.data.contrast import Contrast, Piece, RowMarks
from colonnade_common.storage.state import State

if TYPE_CHECKING:
    from colonnade_common.models.context import InputMap

_Count = Annotated[int, Field(ge=1, le=1024)]
MAX_MARKED_TERMS = 2 * MAX_TERMS + 1  # a party with more has one mark for them all


class MarkCounts(Settings):
    """All that is public about one party's marks. They stand in this order."""

    clauses: int = Field(0, ge=0, le=MAX_CLAUSES)
    terms: int = Field(0, ge=0, le=MAX_MARKED_TERMS)  # each has a mark for its missing cells, and then each piece
    cells: list[_Count] = Field([], max_length=MAX_TERMS)  # of each of its own interactions
    piece_cells: list[_Count] = Field([], max_length=MAX_TERMS)
    piece_columns: list[_Count] = Field([], max_length=MAX_TERMS)
    joint: int = Field(0, ge=0, le=MAX_MARKED_TERMS)  # of the terms have several effects

    @property
    def widths(self) -> list[int]:
        return [self.clauses, self.terms, len(self.piece_cells), *self.cells, *self.piece_cells]

    @property
    def carried(self) -> int:
        return sum(self.piece_columns)


@dataclass(frozen=True)
class Marking:
    """One party's own."""

    counts: MarkCounts
    marks: Mask  # for each training row, or each place of its joined table
    rare_rows: int
    min_rows: int = 0
    pieces: list[Piece] = field(default_factory=list)

    @classmethod
    def of(
        cls, noted: RowMarks, contrasts: Sequence[Contrast] = (), *, order: Indices | None = None, **limits: int
    ) -> Self:
        """`order` has the row for each place, or -1 where there is none."""
        terms, none = terms_of(contrasts), np.zeros(noted.rows, np.bool_)
        anywhere = np.any([none, *noted.blanks.values()], axis=0)
        blanks = [noted.blanks.get(own[0].term, none) if own[0].term else anywhere for own in terms.values()]
        is_wide = len(blanks) > MAX_MARKED_TERMS
        blanks = [np.any(blanks, axis=0)] if is_wide else blanks
        counts = MarkCounts(
            clauses=len(noted.clauses),
            terms=len(blanks),
            cells=[own.shape[1] for own in noted.cells],
            piece_cells=[own.shape[1] for own in noted.piece_cells],
            piece_columns=[len(piece.names) for piece in noted.pieces],
            joint=sum(len(own) > 1 for own in terms.values()) * (not is_wide),
        )
        parts = *noted.clauses, *blanks, *noted.piece_blanks, *noted.cells, *noted.piece_cells
        marks = np.column_stack([np.empty((noted.rows, 0), np.bool_), *parts])
        marks = marks if order is None else marks[order] & (order >= 0)[:, None]
        return cls(counts, marks, pieces=noted.pieces, **limits)


def terms_of(contrasts: Sequence[Contrast]) -> dict[str, list[Contrast]]:
    terms: dict[str, list[Contrast]] = {}
    for contrast in contrasts:
        terms.setdefault(contrast.term or contrast.name, []).append(contrast)
    return terms


@dataclass(frozen=True)
class Carrying:
    """A map of inputs whose first columns are pieces of interactions. They follow the model's inputs as they are."""

    inner: Any
    centres: Floats

    @property
    def width(self) -> int:
        return int(self.inner.width + len(self.centres))

    def apply(self, features: Floats, ids: Iterable[str]) -> Array:
        pieces, own = np.split(features, [len(self.centres)], axis=1)
        return np.hstack([self.inner.apply(own, ids), pieces + self.centres])

    def state(self) -> State:
        return {**self.inner.state(), "centres": self.centres}


def carrying(inputs: "InputMap", centres: Floats | None) -> "InputMap":
    return inputs if centres is None or not len(centres) else Carrying(inputs, centres)
