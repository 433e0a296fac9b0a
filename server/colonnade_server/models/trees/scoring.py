"""Scoring in one exchange: a client sends every row's side at each of its splits, and learns no row's path."""

from collections.abc import Sequence

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.models.trees.bins import SCORING_ROWS, Bins
from colonnade_common.storage.state import State
from colonnade_common.wire.trees_pb2 import Sides
from colonnade_server.models import Scores, Scoring
from colonnade_server.models.trees.forest import Tree, predict, trees_from_state


async def score(state: State, rows: Scoring) -> Scores:
    bins, trees = Bins.from_state(state["bins"]), trees_from_state(state["trees"])
    margins = np.tile(state["intercepts"], (len(rows.features), 1))
    without = {name: margins.copy() for name in rows.links if rows.ablate}
    for start in range(0, len(margins), SCORING_ROWS):
        block = slice(start, start + SCORING_ROWS)
        binned = bins.assign(rows.features[block])
        sides = [bins.layout.sides(binned, state["splits"])]
        for link, references in zip(rows.links.values(), state["references"], strict=True):
            sides.append(link.array((await link.receive(Sides)).right, np.bool_, (references, len(binned))))
        _add_trees(margins[block], trees, sides)
        for party, ablated in enumerate(without.values(), start=1):
            _add_trees(ablated[block], trees, sides, without=party)
    return Scores(margins, without)


def _add_trees(margins: Floats, trees: Sequence[Tree], sides: Sequence[Mask], *, without: int | None = None) -> None:
    for index, tree in enumerate(trees):
        values = predict(tree, lambda party, reference: sides[party][reference], without=without)
        margins[:, index % margins.shape[1]] += values
