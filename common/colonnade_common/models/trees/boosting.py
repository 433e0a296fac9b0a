"""Second-order boosting, as in XGBoost. It opens to everyone whether to stop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from colonnade_common.arrays import Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting, Shares
from colonnade_common.models.curve import best_step, has_stalled, record_losses
from colonnade_common.models.losses import (
    RowWeights,
    label_bits,
    prior_of,
    summed,
    taught_labels,
)
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.spec import STOP
from colonnade_common.models.trees.growth import LEAF_REACH, Block, Grower, Trees, leaf_values
from colonnade_common.models.trees.histograms import BinnedMatrix
from colonnade_common.models.trees.joined import Shortlist
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.numeric.columns import BitColumns, Columns
from colonnade_common.numeric.polynomials import COARSE
from colonnade_common.numeric.products import number, where
from colonnade_common.seeds import derive, shuffled
from colonnade_common.shares.matrices import Readable
from colonnade_common.shares.ring import NARROW, WIDE, Ring, ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate, stack
from colonnade_common.tasks.task import Room

BLOCK_ROWS = 32_000  # a block's sums of gradients fit 32-bit words, which halves the bytes
TREE_CELLS = 1 << 22  # rows × leaves of the trees that grow at once
ROW_ROOM = Room(gradient=1)
_GRADIENT_BITS = 15
_PRIOR_REACH = 16.0


@dataclass(frozen=True)
class Forest:
    intercepts: Shared
    trees: Trees  # round by round, one for each output


async def boost(shortlist: Shortlist, settings: TreesSettings) -> Forest:
    context = shortlist.context
    engine, plan = context.engine, context.plan
    reach = _PRIOR_REACH + settings.rounds * LEAF_REACH
    ring, bits = _margin_type(plan, reach)
    labels = taught_labels(
        context,
        bound=8 if plan.task.quadratic else plan.label_bound,
        bits=label_bits(context) if plan.task.has_classes else bits,
        ring=ring,
    )
    weights = await RowWeights.share(context)
    booster = _Booster(context, settings, labels, weights, await _share_blocks(shortlist), bits)
    intercepts = engine.input(
        SERVER,
        lambda: prior_of(context),
        (plan.outputs,),
        bits=bits,
        bound=_PRIOR_REACH,
        ring=ring,
    )
    margins, grown, done = intercepts.broadcast(len(labels), plan.outputs), [], plan.step
    if saved := context.shares:
        margins, grown = saved["margins"], [Trees(saved["choices"], saved["leaves"], saved["gains"])]
    derivatives, _ = await booster.assess(margins)
    while done < settings.rounds and not await has_stalled(context, done):
        trees, gained = await booster.add_round(done, derivatives, ring)
        margins, done = margins + gained, done + 1
        grown.append(trees)
        derivatives, losses = await booster.assess(margins)
        await record_losses(context, *losses)
        await context.progress.step_done(done, settings.rounds, partial(_checkpoint, margins, grown))
    if plan.patience:
        [done] = await engine.publish(best_step(context), what=STOP)
    whole, kept = _joined(grown), slice(done * plan.outputs)
    return Forest(intercepts, Trees(whole.choices[kept], whole.leaves[kept], whole.gains[kept].scaled(weights.power)))


def _margin_type(plan: FitPlan, reach: float) -> tuple[Ring, int]:
    bits = 28 - ceil_log2(reach)
    if bits >= 16 and plan.task.has_classes and not plan.task.exclusive and plan.label_epsilon is None:
        return NARROW, bits
    return WIDE, 20


def _joined(grown: list[Trees]) -> Trees:
    return Trees(*(concatenate([getattr(trees, name) for trees in grown]) for name in ("choices", "leaves", "gains")))


def _checkpoint(margins: Shared, grown: list[Trees]) -> Shares:
    return {"margins": margins, **vars(_joined(grown))}


async def _share_blocks(shortlist: Shortlist) -> list[Block]:
    context = shortlist.context
    engine, plan, layout = context.engine, context.plan, context.layout

    def goes_left(party: str, rows: slice) -> Mask:
        left: Mask = context.own[party].input_map.goes_left(context.fitted_rows(party, rows))
        return left

    async def binned(party: str) -> Readable:
        return await BinnedMatrix.of(engine, context.own[party].inputs.train, context.own[party].input_map)

    async def widened(group: Sequence[str], rows: slice) -> Shared:
        [party] = group
        return await number(shortlist.sides(party, rows), NARROW)

    async def bits(rows: slice) -> BitColumns:
        joined = {party: shortlist.sides(party, rows) for party in plan.tables}
        return await BitColumns.share(
            engine, layout, partial(goes_left, rows=rows), rows=rows.stop - rows.start, joined=joined
        )

    numbers = await Columns.share(
        engine,
        layout,
        goes_left,
        rows=context.rows(plan.train),
        bits=0,
        bound=1,
        ring=NARROW,
        compact=binned,
        computed=widened,
    )
    validation = (
        slice(plan.train + rows.start, plan.train + rows.stop) for rows in blocks(plan.validation, BLOCK_ROWS)
    )
    return [
        Block(rows, await bits(rows), numbers[rows] if rows.start < plan.train else None)
        for rows in (*blocks(plan.train, BLOCK_ROWS), *validation)
    ]


def _orders(context: Fitting) -> Bits:
    def own(party: str) -> Mask:
        orders: Mask = context.own[party].input_map.orders()
        return orders

    plan = context.plan
    return concatenate([context.engine.input_bits(p, partial(own, p), (2, plan.widths[p])) for p in plan.parties], 1)


class _Booster:
    def __init__(
        self,
        context: Fitting,
        settings: TreesSettings,
        labels: Shared,
        weights: RowWeights,
        parts: list[Block],
        margin_bits: int,
    ) -> None:
        plan = context.plan
        self._context, self._settings, self._labels, self._blocks = context, settings, labels, parts
        self._steepest = 1.01 if plan.label_epsilon is None else plan.label_bound + 1.01
        self._bits = _GRADIENT_BITS - ceil_log2(self._steepest / 1.01)
        # The weights are scaled down, and so are the settings that sums of them meet.
        self._weights, scaled = (
            weights,
            {key: getattr(settings, key) / 2**weights.power for key in ("l2", "min_child_weight")},
        )
        # Each digit of a leaf costs bytes for every row. A logit's step is no more exact than the sigmoid is.
        leaf_bits = margin_bits if plan.task.quadratic else max(9 - ceil_log2(settings.learning_rate), 12)
        self._grower = Grower(
            settings.model_copy(update=scaled),
            parts,
            plan.train * self._steepest,
            plan.train * plan.task.boosted_curvature,
            min(leaf_bits, margin_bits),
            _orders(context) if plan.constrained else None,
        )

    async def assess(self, margins: Shared) -> tuple[list[Shared], tuple[Shared, Shared | None]]:
        """Return outputs × (gradient, hessian) × rows for each block of training rows, and the sums of the losses."""
        engine, plan = self._context.engine, self._context.plan
        derivatives: list[Shared] = []
        losses: tuple[list[Shared], list[Shared]] = [], []
        for block in self._blocks:
            outcomes = [
                await plan.task.judge(
                    margins[block.rows][rows],
                    self._labels[block.rows][rows],
                    bits=self._bits,
                    precision=COARSE,
                    room=ROW_ROOM,
                )
                for rows in blocks(block.bits.rows, 4 * BLOCK_ROWS // plan.outputs)
            ]
            own = await self._weights.weigh(concatenate([outcome.losses for outcome in outcomes]), block.rows)
            losses[block.numbers is None].append(own.scaled(self._weights.power))
            if block.numbers is not None:
                pairs = [stack(await plan.task.derivatives(outcome, self._bits), 2) for outcome in outcomes]
                weighed = await self._weights.weigh(concatenate(pairs).transpose(2, 0, 1), block.rows)
                derivatives.append(weighed.transpose(2, 0, 1))
        train, *validation = await engine.each(summed(part) for part in losses if part)
        return derivatives, (train, validation[0] if validation else None)

    async def add_round(self, done: int, derivatives: list[Shared], ring: Ring) -> tuple[Trees, Shared]:
        """Return a tree for each output, and what they add to the margins."""
        plan, grown, gained = self._context.plan, [], []
        cells = max(len(self._labels), 8 * self._context.layout.width) << self._settings.depth
        for outputs in blocks(plan.outputs, TREE_CELLS // cells):
            numbers = range(done * plan.outputs + outputs.start, done * plan.outputs + outputs.stop)
            sampled = await self._sampled([block[outputs] for block in derivatives], numbers)
            trees, lefts = await self._grower.grow(sampled, self._allowed(numbers))
            grown.append(trees)
            gained.append(concatenate([await leaf_values(left, trees.leaves, ring) for left in lefts], 1))
        return _joined(grown), concatenate(gained).T

    async def _sampled(self, derivatives: list[Shared], numbers: range) -> list[Shared]:
        """Only the server knows which rows a tree uses."""
        context, share = self._context, self._settings.subsample
        if share == 1:
            return derivatives

        def drawn() -> list[Mask]:
            seeds = (derive(context.server_labels.seed, "tree", number) for number in numbers)
            return [np.random.default_rng(seed).random(context.plan.train) < share for seed in seeds]

        used = context.engine.input_bits(SERVER, drawn, (len(numbers), context.plan.train))
        return [
            await where(used[:, None, block.rows], part) for block, part in zip(self._blocks, derivatives, strict=False)
        ]

    def _allowed(self, numbers: range) -> Bits | None:
        """Everyone knows which columns a tree may use, and each party which candidates are theirs."""
        context, plan = self._context, self._context.plan
        if self._settings.colsample_bytree == 1:
            return None
        columns = sum(plan.columns.values())
        ranks = np.array([shuffled(columns, plan.seed, "columns", number) for number in numbers])
        allowed, parts, first = ranks < max(1, int(self._settings.colsample_bytree * columns)), [], 0

        def candidates(party: str, first: int) -> Mask:
            own: Mask = allowed[:, first + context.own[party].input_map.splits[:, 0]]
            return own

        for party in plan.parties:
            shape = len(numbers), plan.widths[party]
            parts.append(context.engine.input_bits(party, partial(candidates, party, first), shape))
            first += plan.columns[party]
        return concatenate(parts, 1)
