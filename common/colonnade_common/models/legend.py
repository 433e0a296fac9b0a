"""How to read the figures about one party's columns. A site that publishes sends this to the server."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from colonnade_common.arrays import Mask
from colonnade_common.config.base import Settings
from colonnade_common.data.contrast import Piece
from colonnade_common.data.fine_bins import Cutting

MAX_NAME = 1000
UNNAMED = ""  # in place of a name that a few people's cells would give away

_Size = Annotated[float, Field(gt=0)]


class Column(Settings):
    name: str
    size: _Size = 1  # its figure is opened in this unit
    varies: bool = True
    scarcity: int = Field(0, ge=0, le=3)  # in its owner's table
    tied: list[int] = Field([])  # the columns whose coefficients would give its own


class Comparison(Settings):
    """What an effect compares."""

    name: str
    reference: str | None
    columns: list[int]
    size: _Size
    copied: bool  # by its owner's other columns
    term: int = Field(0, ge=0)


class Legend(Settings):
    columns: list[Column]
    effects: list[Comparison] = Field([])
    terms: list[str] = Field([])
    pieces: list[Piece] = Field([])
    cuttings: list[Cutting] = Field([])

    @model_validator(mode="after")
    def _refers_to_its_columns(self) -> Self:
        places = [*(column.tied for column in self.columns), *(effect.columns for effect in self.effects)]
        if len(self.effects) > len(self.columns) or any(
            not 0 <= at < len(self.columns) for own in places for at in own
        ):
            raise ValueError("it refers to columns that it lacks")
        if self.terms and {effect.term for effect in self.effects} != set(range(len(self.terms))):
            raise ValueError("its terms are not those of its effects")
        return self

    @classmethod
    def of_names(cls, names: Sequence[str]) -> Self:
        return cls(columns=[Column(name=name) for name in names])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def key(self, rare: Mask) -> str:
        """Return it as text, without naming the `rare` columns, such as a category that one person has.

        Nor does it give the units of their effects, which follow from those few cells.
        """
        hidden = set(rare.nonzero()[0].tolist())

        def named(own: Column | Comparison, columns: Sequence[int]) -> Mapping[str, object]:
            reference = {"reference": own.reference[:MAX_NAME]} if isinstance(own, Comparison) and own.reference else {}
            texts = {"name": own.name[:MAX_NAME], **reference}
            return {**dict.fromkeys(texts, UNNAMED), "size": 1} if hidden.intersection(columns) else texts

        return Legend(
            columns=[own.model_copy(update=named(own, [place])) for place, own in enumerate(self.columns)],
            effects=[own.model_copy(update=named(own, own.columns)) for own in self.effects],
            terms=[name[:MAX_NAME] for name in self.terms],
            pieces=self.pieces,
            cuttings=self.cuttings,
        ).model_dump_json(exclude_defaults=True)
