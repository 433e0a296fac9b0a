"""The parties that own columns, as the growing tree sees them: each gives histograms, and the sides of its splits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from colonnade_common.arrays import Indices, Mask
from colonnade_common.errors import PeerError
from colonnade_common.link.tensors import pack
from colonnade_common.models.trees.bins import Binned, Layout, Splits
from colonnade_common.ring.operands import Grouped
from colonnade_common.wire.trees_pb2 import HistogramRequest, Sides, SidesRequest
from colonnade_server.models.trees.gradients import Sums
from colonnade_server.models.trees.histograms import Candidates, histogram
from colonnade_server.products import MaskedMatrix


class Owner(ABC):
    """Numbers a party's splits as they are first chosen, and asks for the sides of each only once."""

    def __init__(self, name: str, layout: Layout, rows: int) -> None:
        self.name, self.layout, self.candidates = name, layout, Candidates(layout)
        self._rows = rows  # training and validation
        self._references: dict[tuple[int, ...], int] = {}
        self._sides: dict[int, NDArray[np.uint8]] = {}

    @property
    def splits(self) -> Splits:
        """The splits chosen so far, by reference."""
        return np.array(list(self._references), np.int32).reshape(-1, 3)

    def refer(self, splits: Splits) -> list[int]:
        return [self._references.setdefault(tuple(split), len(self._references)) for split in splits.tolist()]

    async def choose(self, splits: Splits) -> list[int]:
        """Return a reference for each split, which `side` then accepts."""
        references = self.refer(splits)
        new = {
            reference: split
            for reference, split in zip(references, splits, strict=True)
            if reference not in self._sides
        }
        if new:
            self._sides.update(
                zip(new, map(np.packbits, await self._find_sides(np.stack(list(new.values())))), strict=True)
            )
        return references

    def side(self, reference: int) -> Mask:
        return np.unpackbits(self._sides[reference], count=self._rows).view(np.bool_)

    def contradiction(self) -> PeerError:
        return PeerError(
            f"{self.name}'s histograms do not fit its rows. Check that it and the helper run this release."
        )

    @abstractmethod
    async def histograms(self, gradients: Sums, nodes: Sequence[Indices]) -> Sums:
        """Return nodes × 2 × slots, from `gradients` (2 × training rows) and each node's rows."""

    @abstractmethod
    async def _find_sides(self, splits: Splits) -> Iterable[Mask]: ...


class OpenOwner(Owner):
    """Bins that the server holds: its own, or those that a client has randomised."""

    def __init__(self, name: str, layout: Layout, binned: Binned) -> None:
        super().__init__(name, layout, len(binned))
        self._binned = binned

    async def histograms(self, gradients: Sums, nodes: Sequence[Indices]) -> Sums:
        return np.stack([histogram(self.layout, self._binned, gradients, rows) for rows in nodes])

    async def _find_sides(self, splits: Splits) -> Iterable[Mask]:
        return (self.layout.sides(self._binned, split[None]) for split in splits)


class MaskedOwner(Owner):
    """A client whose one-hot bins the server holds only under a mask."""

    def __init__(self, name: str, layout: Layout, rows: int, matrix: MaskedMatrix) -> None:
        super().__init__(name, layout, rows)
        self.matrix, self._link = matrix, matrix.link

    async def histograms(self, gradients: Sums, nodes: Sequence[Indices]) -> Sums:
        groups = np.full(gradients.shape[1], -1, np.int32)
        for group, rows in enumerate(nodes):
            groups[rows] = group
        await self._link.send(HistogramRequest(nodes=len(nodes)))
        # The one point at which shares are opened.
        product = await self.matrix.learn_product(Grouped(gradients, groups, len(nodes)))
        histograms = product.view(np.int64).T.reshape(len(nodes), 2, -1)
        # A wrong share gives uniform numbers, which no sum of rows could reach.
        if (histograms[:, 1] < 0).any() or (np.abs(histograms) > np.abs(gradients).sum(axis=1)[:, None]).any():
            raise self.contradiction()
        return histograms

    async def _find_sides(self, splits: Splits) -> Iterable[Mask]:
        await self._link.send(SidesRequest(splits=pack(splits)))
        answers = [await self._link.receive(Sides) for _ in splits]
        return (self._link.array(answer.right, np.bool_, (1, self._rows)) for answer in answers)
