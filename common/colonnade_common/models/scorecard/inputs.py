"""Each party cuts its own columns into fine bins. It puts into the model the number of each cell's bin."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.base import Settings
from colonnade_common.config.constraints import FINE_BINS
from colonnade_common.data.description import Description
from colonnade_common.data.fine_bins import MISSING, OTHER_LEVELS, Cutting, Slots, round_edges, slots_of
from colonnade_common.models.legend import MAX_NAME
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.storage.state import State

NEUTRAL = MISSING + 1  # of a person without a record; it gives no points
SLOTS = NEUTRAL + 1


class Characteristic(Settings):
    """One column of the table. A category has several prepared columns, which indicate its levels."""

    cutting: Cutting
    first: int  # of its prepared columns
    indicators: list[int]  # of the levels that have a bin of their own. The others share the next.
    middle: int = 0  # the bin that takes the missing cells if they are too few for their own
    direction: int | None = None  # as its owner's `monotone` has it

    def slots(self, features: Floats) -> Slots:
        if self.cutting.kind != "category":
            return slots_of(features[:, self.first], self.cutting.edges)
        found = np.column_stack([features[:, self.indicators] == 1, np.ones(len(features), np.bool_)]).argmax(axis=1)
        return np.where(np.isnan(features[:, self.first]), MISSING, found).astype(np.uint8)


@dataclass(frozen=True)
class Characteristics:
    each: list[Characteristic]
    rare_rows: int
    marks_absence: bool  # by its last column, which alone gives such a person points

    @classmethod
    def fit(cls, train: Floats, about: Description) -> Self:
        names, least, places = about.completed(train.shape[1]), max(about.rare_rows, RARE_ROWS), dict[str, list[int]]()
        for place, name in enumerate(names):
            places.setdefault(about.sources.get(name, name), []).append(place)
        each = []
        for column, own in places.items():
            if column in about.categories:
                levels = {place: names[place].removeprefix(f"{column}=") for place in own}
                found = _of_levels(column, train, levels, about.categories[column], least)
            else:
                edges = about.constraints.edges.get(column) or round_edges(train[:, own[0]], FINE_BINS, least=least)
                is_date = about.kinds.get(column) == "date"
                cutting = Cutting(name=column[:MAX_NAME], kind="date" if is_date else "number", edges=edges)
                found = Characteristic(cutting=cutting, first=own[0], indicators=[])
            sizes = np.bincount(found.slots(train), minlength=SLOTS)[:MISSING]
            middle = sizes.argmax() if column in about.categories else np.searchsorted(sizes.cumsum(), sizes.sum() / 2)
            direction = about.constraints.monotone.get(column)
            each.append(found.model_copy(update={"middle": int(middle), "direction": direction}))
        return cls(each, least, about.marks_absence)

    @property
    def width(self) -> int:
        return len(self.each)

    def apply(self, features: Floats, ids: Iterable[str]) -> Slots:
        slots = np.array([own.slots(features) for own in self.each], np.uint8).reshape(self.width, len(features)).T
        if self.marks_absence:  # as missing cells, absence would count once for each column
            slots[features[:, -1] == 1, :-1] = NEUTRAL
        return slots

    def without(self, inputs: Slots, columns: Collection[str]) -> Slots:
        """A blank cell has points of its own, so a reason compares a row with the average instead."""
        left_out = [own.cutting.name in columns for own in self.each]
        return np.where(left_out, NEUTRAL, inputs).astype(np.uint8)

    def typical(self) -> Slots:
        return np.full((1, self.width), NEUTRAL, np.uint8)

    def state(self) -> State:
        return {
            "characteristics": [own.model_dump_json() for own in self.each],
            "rare_rows": self.rare_rows,
            "marks_absence": self.marks_absence,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            [*map(Characteristic.model_validate_json, state["characteristics"])],
            state["rare_rows"],
            state["marks_absence"],
        )


def _of_levels(
    column: str, train: Floats, levels: dict[int, str], categories: Collection[str], least: int
) -> Characteristic:
    """The commonest levels get a bin each. A level that few have is named nowhere."""
    sizes, first = {place: int((train[:, place] == 1).sum()) for place in levels}, min(levels)
    common = sorted((place for place in levels if sizes[place] >= least), key=lambda place: -sizes[place])
    kept = sorted(common[: FINE_BINS - 1])
    names = [levels[place] for place in kept]
    rest = [level for level in categories if level not in names]
    is_named = len(rest) == 1 and (~np.isnan(train[:, first])).sum() - sum(sizes[place] for place in kept) >= least
    names += rest if is_named else [OTHER_LEVELS] * bool(rest)
    cutting = Cutting(name=column[:MAX_NAME], kind="category", levels=[name[:MAX_NAME] for name in names])
    return Characteristic(cutting=cutting, first=first, indicators=kept)
