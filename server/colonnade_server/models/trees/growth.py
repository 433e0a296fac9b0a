"""Growing one tree, a level at a time. A level takes one masked product with each client, for all of its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Indices, Mask
from colonnade_common.link.link import gather
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_server.models.trees.forest import Node, Tree
from colonnade_server.models.trees.gradients import Gradients, Sums
from colonnade_server.models.trees.histograms import Best
from colonnade_server.models.trees.owners import Owner


@dataclass
class _Bud:
    """A leaf that may yet be split."""

    node: Node
    rows: Indices
    totals: Sums


class Grower:
    def __init__(
        self, owners: Sequence[Owner], gradients: Gradients, allowed: Sequence[Mask], settings: TreesSettings
    ) -> None:
        """`allowed` has, for each owner, the columns that this tree may split on."""
        self._owners, self._gradients, self._allowed, self._settings = owners, gradients, allowed, settings
        self._parties = [party for party, owner in enumerate(owners) if (owner.layout.counts[allowed[party]] > 1).any()]
        self._tree: Tree = []

    async def grow(self, rows: Indices) -> Tree:
        level = [self._add_leaf(rows)]
        if not self._parties or not self._may_split(level[0]):
            return self._tree
        histograms = await self._histograms(level)
        for depth in range(1, self._settings.depth + 1):
            children = await self._split(level, histograms)
            parents = [parent for parent, pair in children.items() if any(map(self._may_split, pair))]
            if not parents or depth == self._settings.depth:
                break
            # The larger child's histogram is its parent's less the smaller child's.
            smaller, larger = zip(
                *(sorted(children[parent], key=lambda bud: len(bud.rows)) for parent in parents), strict=True
            )
            level = [*smaller, *larger]
            histograms = {
                party: np.concatenate([found, histograms[party][parents] - found])
                for party, found in (await self._histograms(smaller)).items()
            }
        return self._tree

    async def _histograms(self, buds: Sequence[_Bud]) -> dict[int, Sums]:
        # The server's own come last, so that the clients work meanwhile.
        parties, nodes = self._parties[::-1], [bud.rows for bud in buds]
        found = await gather(self._owners[party].histograms(self._gradients.whole, nodes) for party in parties)
        return dict(zip(parties, found, strict=True))

    async def _split(self, level: Sequence[_Bud], histograms: dict[int, Sums]) -> dict[int, tuple[_Bud, _Bud]]:
        """Split each bud where that gains, and return the children by their parent's place in `level`."""
        totals, units = np.stack([bud.totals for bud in level]), self._gradients.units
        offers = [
            self._owners[party].candidates.best(histograms[party], totals, units, self._allowed[party], self._settings)
            for party in self._parties
        ]
        gains = np.stack([offer.gains for offer in offers])
        winners = np.where(gains.max(axis=0) > 0, gains.argmax(axis=0), -1)
        won = [np.flatnonzero(winners == index) for index in range(len(offers))]
        references = await gather(
            self._owners[party].choose(offer.splits[places])
            for party, offer, places in zip(self._parties, offers, won, strict=True)
        )
        return {
            place: self._branch(level[place], party, reference, offer, place)
            for party, offer, places, chosen in zip(self._parties, offers, won, references, strict=True)
            for place, reference in zip(places.tolist(), chosen, strict=True)
        }

    def _branch(self, bud: _Bud, party: int, reference: int, offer: Best, place: int) -> tuple[_Bud, _Bud]:
        node, owner = bud.node, self._owners[party]
        node.party, node.reference, node.left, node.gain = party, reference, len(self._tree), float(offer.gains[place])
        goes_right = owner.side(reference)[bud.rows]
        left, right = self._add_leaf(bud.rows.compress(~goes_right)), self._add_leaf(bud.rows.compress(goes_right))
        if (right.totals != offer.right[place]).any():
            raise owner.contradiction()
        return left, right

    def _add_leaf(self, rows: Indices) -> _Bud:
        totals = self._gradients.whole.take(rows, axis=1).sum(axis=1)
        gradient, hessian = totals * self._gradients.units
        heavy_enough = hessian > 0 and hessian >= self._settings.min_child_weight
        value = -self._settings.learning_rate * gradient / (hessian + self._settings.l2) if heavy_enough else 0
        self._tree.append(Node(float(value), len(rows)))
        return _Bud(self._tree[-1], rows, totals)

    def _may_split(self, bud: _Bud) -> bool:
        return len(bud.rows) > 1 and bool(
            bud.totals[1] * self._gradients.units[1] >= 2 * self._settings.min_child_weight
        )
