"""Trees on tables that are joined unseen. Bits and ranks travel, and only the job's rows are widened.

A client makes its bins on its whole table, where a cohort may fill only a few of them. So a long table has finer bins,
and among those the cohort's own quantiles are shortlisted on shares. The trees grow on the shortlist. Their choices are
then turned back to the fine edges, so scoring knows nothing of this.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from colonnade_common.arrays import Array, blocks
from colonnade_common.models.context import Fitting, Holding, Scoring
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.trees.bins import Binned
from colonnade_common.models.trees.inputs import Candidates
from colonnade_common.numeric.binary import xor_products
from colonnade_common.numeric.comparisons import below
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.lookups import below_each, one_hot
from colonnade_common.shares.engine import sums
from colonnade_common.shares.ring import BYTE, NARROW
from colonnade_common.shares.values import Bits, Shared, concatenate

_SAMPLE_ROWS = 1024  # the training rows stand in a random order, so these give their quantiles
_CELLS, _BLOCK_ROWS = 1 << 23, 1 << 15


@dataclass(frozen=True)
class JoinedSides:
    """Whether the job's rows go left at one client's candidates."""

    context: Scoring
    party: str
    table: Callable[[str], Binned]  # only that client calls it

    @property
    def plain_width(self) -> int:
        """The candidates before the runs of fine edges."""
        table = self.context.plan.joined[self.party]
        return self.context.plan.widths[self.party] - table.ranked * table.slots

    @property
    def _candidates(self) -> Candidates:
        candidates: Candidates = self.context.own[self.party].input_map
        return candidates

    async def ranks(self, rows: JobRows) -> Shared:
        def own(block: slice) -> Binned:
            return self._candidates.ranks_of(self.table(self.party)[block])

        count = self.context.plan.joined[self.party].ranked
        return Shared(rows.engine, await rows.words(self.party, own, count, sums(BYTE)), 0, 255)

    async def at(self, rows: JobRows, shortlist: Bits | None = None) -> Bits:
        """Return rows × candidates. A `shortlist` is runs × kept edges × fine edges, one-hot."""
        table, width = self.context.plan.joined[self.party], self.plain_width

        def own(block: slice) -> np.ndarray:
            plain = replace(self._candidates, splits=self._candidates.splits[:width])
            return plain.goes_left(self.table(self.party)[block])

        async def edges(ranks: Shared) -> Bits:
            fine = await below_each(ranks, table.slots)
            if shortlist is not None:
                fine = (await xor_products(fine.transpose(1, 0, 2), shortlist.transpose(0, 2, 1))).transpose(1, 0, 2)
            return fine.reshape(len(ranks), -1)

        plain = await rows.bits(self.party, own, width)
        if not table.ranked:
            return plain
        ranks = await self.ranks(rows)
        parts = [await edges(ranks[block]) for block in blocks(len(rows), _CELLS // (table.ranked * table.slots))]
        return concatenate([plain, concatenate(parts)], 1)


@dataclass(frozen=True)
class Shortlist:
    context: Fitting  # in which each client has only its shortlisted candidates
    clients: Mapping[str, JoinedSides]
    kept: Mapping[str, Bits]
    _sides: Mapping[str, Array]  # of the training and validation rows, packed

    @classmethod
    async def draw(cls, context: Fitting, bins: int) -> Self:
        plan, rows = context.plan, context.rows(context.plan.joined_rows)
        clients = {
            party: JoinedSides(context, party, lambda party: context.own[party].inputs.train) for party in plan.tables
        }
        sample = rows[: min(plan.train, _SAMPLE_ROWS)]
        kept = {
            party: await _quantiles(await clients[party].ranks(sample), table.slots, bins)
            for party, table in plan.tables.items()
            if table.ranked
        }
        sides = {}
        for party, client in clients.items():
            parts = blocks(len(rows), _BLOCK_ROWS)
            sides[party] = np.vstack(
                [np.packbits((await client.at(rows[part], kept.get(party))).share, 1) for part in parts]
            )
        own = {party: _shortened(holding, bins) for party, holding in context.own.items()}
        narrow = Fitting(
            context.engine,
            shortlisted(plan, bins),
            own,
            context.labels,
            context.shares,
            context.progress,
            context.places,
        )
        return cls(narrow, clients, kept, sides)

    def sides(self, party: str, rows: slice) -> Bits:
        bits = np.unpackbits(self._sides[party][rows], axis=1, count=self.context.plan.widths[party])
        return Bits(self.context.engine, bits)

    async def lengthened(self, choices: Bits) -> Bits:
        """Turn choices among the shortlisted candidates into choices among all."""
        flat, parts = choices.reshape(-1, choices.shape[-1]), []
        for party, span in self.context.layout.spans.items():
            if (kept := self.kept.get(party)) is None:
                parts.append(flat[:, span])
                continue
            own, width = flat[:, span], self.clients[party].plain_width
            by_run = own[:, width:].reshape(len(flat), *kept.shape[:2]).transpose(1, 0, 2)
            parts += [own[:, :width], (await xor_products(by_run, kept)).transpose(1, 0, 2).reshape(len(flat), -1)]
        return concatenate(parts, 1).reshape(*choices.shape[:-1], -1)


def shortlisted(plan: FitPlan, bins: int) -> FitPlan:
    fewer = {party: table.ranked * (table.slots - (bins - 1)) for party, table in plan.tables.items()}
    return plan.model_copy(update={"widths": {party: w - fewer.get(party, 0) for party, w in plan.widths.items()}})


def _shortened(holding: Holding, bins: int) -> Holding:
    """Of a shortlisted candidate, its owner knows only the column."""
    candidates: Candidates = holding.input_map
    count, slots = candidates.ranks
    if not count:
        return holding
    plain, runs = np.split(candidates.splits, [candidates.width - count * slots])
    splits = np.vstack([plain, runs[::slots].repeat(bins - 1, axis=0)])
    return replace(holding, input_map=replace(candidates, splits=splits))


async def _quantiles(ranks: Shared, slots: int, bins: int) -> Bits:
    """Mark, for each run and each quantile, the first edge at which that many of these rows go left."""
    counts = ranks.engine.zeros((ranks.shape[1], slots), ring=NARROW)
    for block in blocks(len(ranks), _CELLS // 4 // (ranks.shape[1] * slots)):
        counts += (await one_hot(ranks[block], slots, NARROW)).sum(0)
    left = (counts.cumsum(1) - counts).within(len(ranks), because="each row has one rank")
    short = (await below(left, [len(ranks) * k / bins for k in range(1, bins)])).transpose(1, 0, 2)
    return short ^ concatenate([short[:, :, :1], short[:, :, :-1]], 2)
