"""Gradient-boosted trees on shares. Nobody learns a split, not even the owner of its column."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import xor
from typing import Any

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.description import Description
from colonnade_common.models.context import Fitted, Fitting, Holding, Scoring
from colonnade_common.models.legend import Legend
from colonnade_common.models.owners import label_unit as open_label_unit
from colonnade_common.models.owners import units_shown
from colonnade_common.models.plan import FitPlan, Forecast, ModelPlan
from colonnade_common.models.trees.boosting import BLOCK_ROWS, TREE_CELLS, boost
from colonnade_common.models.trees.boosting import ROW_ROOM as ROW_ROOM
from colonnade_common.models.trees.format1 import upgrade as upgrade
from colonnade_common.models.trees.growth import CANDIDATE_CELLS, Trees, leaf_values
from colonnade_common.models.trees.inputs import Candidates
from colonnade_common.models.trees.joined import JoinedSides, Shortlist, shortlisted
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.models.trees.spec import COLUMN_GAINS, PARTY_GAINS, TREES
from colonnade_common.numeric.binary import chosen_columns
from colonnade_common.numeric.borrows import ROUND_BYTES, all_of
from colonnade_common.numeric.columns import MEMORY_BYTES, BitColumns, Columns, Layout
from colonnade_common.numeric.comparisons import shortened
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.products import both, where
from colonnade_common.numeric.room import room_beside
from colonnade_common.shares.disclosure import Shown
from colonnade_common.shares.values import Bits, Shared, concatenate, stack
from colonnade_common.storage.state import State

REMEDY = "Lower depth, bins or rounds under [trees], or add [select]."
_SCORED_CELLS = 1 << 22  # rows × inner nodes
_FEW_ROWS = 16
# Bytes on the busiest link, as measured: for each row and leaf, each candidate at each inner node, and each row.
_LEAF_BYTES, _CANDIDATE_BYTES, _ROW_BYTES = 9, 800, 300


def complete(settings: TreesSettings, plan: FitPlan) -> TreesSettings:
    return settings


def fit_inputs(
    settings: TreesSettings,
    train: Floats,
    *,
    at_server: bool,
    privacy: ColumnPrivacy,
    crowd: float = 1,
    about: Description | None = None,
) -> Candidates:
    found = Candidates.fit(train, most=settings.bins, epsilon=privacy.bin_epsilon, at_server=at_server, crowd=crowd)
    return replace(found, directions=[about.constraints.monotone.get(name, 0) for name in about.names] if about else [])


def load_inputs(state: State) -> Candidates:
    return Candidates.from_state(state)


def _sizes(plan: FitPlan) -> dict[str, int]:
    leaves, candidates = 1 << TreesSettings.model_validate(plan.settings).depth, sum(plan.widths.values())
    matrix = 4 * plan.train * candidates
    per_tree = (plan.train + plan.validation) * (
        _LEAF_BYTES * leaves + _ROW_BYTES
    ) + _CANDIDATE_BYTES * leaves * candidates
    # No party stores its own part, and a joined one is stored with its mask.
    joined = sum(plan.widths[party] for party in plan.tables)
    kept = matrix + 4 * plan.train * (joined - (not joined) * min(plan.widths.values()))
    return {"bins_bytes": matrix, "disk_bytes": kept if kept > MEMORY_BYTES else 0, "tree_bytes": per_tree}


def scoring_forecast(plan: ModelPlan, rows: int) -> Forecast:
    nodes, candidates = int(np.prod(plan.shares["choices"].shape[:2])), sum(plan.widths.values())
    return Forecast(6 * plan.stored_bytes + 80 * max(_SCORED_CELLS, nodes), rows * (6 * nodes + candidates / 8))


def fit_forecast(plan: FitPlan) -> Forecast:
    plan = shortlisted(plan, TreesSettings.model_validate(plan.settings).bins)
    candidates, rows = sum(plan.widths.values()), plan.train + plan.validation
    settings, sizes = TreesSettings.model_validate(plan.settings), _sizes(plan)
    leaves, trees = 1 << settings.depth, settings.rounds * plan.outputs
    each = leaves * max(min(rows, BLOCK_ROWS), 8 * candidates)
    growing, ranked = min(TREE_CELLS, each * plan.outputs), min(CANDIDATE_CELLS, leaves * candidates * plan.outputs)
    memory = 5e7 + 40 * max(growing, each) + 3e3 * max(ranked, candidates) + rows * (3 * leaves + 100 * plan.outputs)
    memory += 3 * trees * leaves * candidates + rows * candidates / 8 + min(sizes["bins_bytes"], MEMORY_BYTES)
    return Forecast(memory, sizes["bins_bytes"] + trees * sizes["tree_bytes"], sizes["disk_bytes"])


def legend(own: Holding) -> Legend:
    return Legend.of_names(own.names)


def shows(plan: FitPlan) -> list[Shown]:
    own = (Shown(to, COLUMN_GAINS, plan.columns[party]) for party in plan.parties for to in plan.readers(party))
    return [Shown(SERVER, PARTY_GAINS, len(plan.parties) * plan.keeps(PARTY_GAINS)), *own, *units_shown(plan)]


async def fit(context: Fitting) -> Fitted:
    settings = TreesSettings.model_validate(context.plan.settings)
    shortlist = await Shortlist.draw(context, settings.bins)
    context = shortlist.context
    engine, plan, spans = context.engine, context.plan, context.layout.spans
    forest = await boost(shortlist, settings)
    gains = await _by_candidate(forest.trees)
    by_party = concatenate([gains[span].sum() for span in spans.values()])
    by_party = by_party.within(gains.bound, because="the bound is that of all nodes' gains together")
    totals = await engine.open(by_party, to=SERVER, what=PARTY_GAINS) if plan.keeps(PARTY_GAINS) else None
    summaries: dict[str, dict[str, Any]] = {party: {"column_gain": None} for party in context.own}
    published: dict[str, dict[str, Any]] = {}
    for party in plan.parties:
        for reader in plan.readers(party):
            if (found := await _column_gains(context, party, reader, gains[spans[party]])) is not None:
                (summaries if reader == party else published).setdefault(party, {})["column_gain"] = found
    if context.labels and totals is not None:
        summaries[SERVER] |= {
            "rounds": len(forest.trees.leaves) // plan.outputs,
            "gain": dict(zip(spans, (totals.clip(0) * context.labels.coding.unit**2).tolist(), strict=True)),
            "plan": _sizes(plan),
        }
    return Fitted(
        {
            "intercepts": forest.intercepts,
            "choices": await shortlist.lengthened(forest.trees.choices),
            "leaves": forest.trees.leaves,
        },
        summaries,
        published=published,
    )


async def _by_candidate(trees: Trees) -> Shared:
    """Return each candidate's total gain."""
    candidates = trees.choices.shape[-1]
    gains = await shortened(trees.gains.reshape(-1, 1), room_beside(2, terms=trees.gains.share.size))
    choices = trees.choices.reshape(-1, candidates)
    parts = [(await where(choices[part], gains[part])).sum(0) for part in blocks(len(gains), (1 << 20) // candidates)]
    return stack(parts).sum(0).within(gains.bound * len(gains), because="each node has one candidate")


async def _column_gains(context: Fitting, party: str, reader: str, gains: Shared) -> dict[str, float] | None:
    """Add up `party`'s gains by column, on shares, and open them. Only it knows whose each candidate is."""
    engine, own, columns = context.engine, context.own.get(party), context.plan.columns[party]

    def belongs(_: str, block: slice) -> Mask:
        assert own is not None
        mask: Mask = own.input_map.splits[:, 0] == np.arange(columns)[block, None]
        return mask

    layout = Layout([[party]], context.plan.widths)
    matrix = await Columns.share(engine, layout, belongs, rows=columns, bits=0, bound=1)
    sums = (await matrix.times(gains[:, None])).within(gains.bound, because="the bound is that of all nodes' gains")
    opened, unit = await engine.together(
        engine.open(sums, to=reader, what=COLUMN_GAINS), open_label_unit(context, reader)
    )
    if opened is None or not (read := context.legend(party, reader)):
        return None
    return dict(zip(read.names, (opened[:, 0].clip(0) * unit**2).tolist(), strict=True))


def client_summary(inputs: Candidates, own: dict[str, Any]) -> dict[str, Any]:
    if inputs.epsilon is None:
        return {TREES.name: own}
    row_epsilon = inputs.epsilon * int((inputs.bins.layout.counts > 1).sum())
    return {TREES.name: own, "privacy": {"bin_epsilon": inputs.epsilon, "row_epsilon": row_epsilon}}


def scoring_rows(plan: ModelPlan) -> int:
    nodes, candidates = int(np.prod(plan.shares["choices"].shape[:2])), sum(plan.widths.values())
    return max(1, min(_SCORED_CELLS // max(nodes, 1), 4 * _SCORED_CELLS // max(candidates, 1), BLOCK_ROWS))


async def margins(
    context: Scoring, inputs: Callable[[str], Array], rows: JobRows, without: Sequence[Sequence[str]]
) -> list[Shared]:
    """The rounds depend on the depth alone: every tree's turns are found at once."""
    engine, shares, spans = context.engine, context.shares, context.layout.spans
    trees, nodes, candidates = shares["choices"].shape
    choices, count = shares["choices"].reshape(-1, candidates), len(rows)

    def goes_left(party: str) -> Mask:
        own = context.own[party].input_map
        left: Mask = own.goes_left(np.vstack([inputs(party), own.typical()]) if without else inputs(party))
        return left

    def typical(party: str) -> Bits:
        def own() -> Mask:
            candidates: Candidates = context.own[party].input_map
            return candidates.goes_left(candidates.typical())

        return engine.input_bits(party, own, (1, context.plan.widths[party]))

    # With `without`, a last row of medians stands in for each group's rows in turn.
    joined = {party: await JoinedSides(context, party, inputs).at(rows) for party in rows.tables}
    if count <= _FEW_ROWS and not without:  # as online, where the rounds are all that takes time
        sides = {
            party: joined.get(party)
            or engine.input_bits(party, partial(goes_left, party), (count, span.stop - span.start))
            for party, span in spans.items()
        }
        table = [reduce(xor, (sides[party] for party in group)) for group in context.plan.groups]
        turns = await chosen_columns(choices, concatenate(table, 1))
        return [await _add_up(shares, turns.reshape(trees, nodes, count))]
    if without:
        joined = {party: concatenate([sides, typical(party)]) for party, sides in joined.items()}
    matrix = await BitColumns.share(engine, context.layout, goes_left, rows=count + bool(without), joined=joined)
    turns = await matrix.chosen(choices)
    results = [await _add_up(shares, turns[:, :count].reshape(trees, nodes, count))]
    for group in without:
        part = await matrix.of([group]).chosen(choices[:, spans[group[0]]])
        results.append(await _add_up(shares, (turns ^ part ^ part[:, count:])[:, :count].reshape(trees, nodes, count)))
    return results


async def _add_up(shares: Any, turns: Bits) -> Shared:
    """Return the margins, from whether each row would go left at each inner node."""
    intercepts: Shared = shares["intercepts"]
    values = await leaf_values(await _lefts(turns), shares["leaves"], intercepts.ring)
    return values.reshape(-1, len(intercepts), turns.shape[2]).sum(0).T + intercepts


async def _lefts(turns: Bits) -> Bits:
    """Return whether each row reaches each inner node's left child: for a few rows at once, or a level at a time."""
    trees, nodes, rows = turns.shape
    if rows <= _FEW_ROWS and nodes > 3 and turns.share.size * nodes < 8 * ROUND_BYTES:
        # Numbered from 1, a child is twice its parent, and one more on the right. The root repeats to fill a path.
        children = 2 * np.arange(1, nodes + 1)[:, None]
        path = children >> np.minimum(np.arange(nodes.bit_length()), np.frexp(children)[1] - 2)
        steps = turns.transpose(0, 2, 1)[:, :, path // 2 - 1] ^ turns.engine.constant_bits(path % 2)
        return (await all_of(steps)).transpose(0, 2, 1)
    lefts, members = [turns[:, :1]], turns.engine.constant_bits(np.ones((trees, 1, rows)))
    for level in range(1, nodes.bit_length()):
        members = stack([lefts[-1], members ^ lefts[-1]], 2).reshape(trees, -1, rows)
        lefts.append(await both(members, turns[:, (1 << level) - 1 : (2 << level) - 1]))
    return concatenate(lefts, 1)
