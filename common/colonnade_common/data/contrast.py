"""Effects and terms, as a party asks a linear model for them."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from colonnade_common.arrays import Mask
from colonnade_common.config.base import Settings

NOTHING = "(no term)"  # the one column, all zeros, of a party that has no term of its own


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of coefficients. A category's is against its column's `reference`."""

    name: str
    weights: dict[int, float]
    reference: str | None = None
    term: str = ""  # none, if it may rest on any of the party's columns


class Piece(Settings):
    """One party's factors in an interaction across parties."""

    names: list[Annotated[str, Field(max_length=5000)]]  # of its columns
    scale: float = Field(gt=0)  # by which it has divided them


@dataclass(frozen=True)
class RowMarks:
    """What a party notes of each of its rows. No other party sees any of it."""

    rows: int
    clauses: list[Mask] = field(default_factory=list)  # whether it meets each of that party's parts of the condition
    blanks: dict[str, Mask] = field(default_factory=dict)  # whether it lacks a cell, by term
    piece_blanks: list[Mask] = field(default_factory=list)
    cells: list[Mask] = field(default_factory=list)  # rows × cells, for each of the party's own interactions
    piece_cells: list[Mask] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
