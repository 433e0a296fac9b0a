"""The columns that moved a score most, for any model.

A column's effect is the row's margin, less its margin with that one cell blank. Effects are ranked on shares. Of each
winner only a code is opened: its party, the number that this party gave it, and its sign.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from colonnade_common.arrays import Array, Indices, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models import SPECS
from colonnade_common.models.plan import Plan
from colonnade_common.models.program import Context, Variants
from colonnade_common.models.spec import MAX_REASON_TEXTS, REASONS
from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.comparisons import negative, rounded, shortened
from colonnade_common.numeric.products import dot, masked, switch, where
from colonnade_common.numeric.ranking import arg_max
from colonnade_common.shares.ring import WIDE
from colonnade_common.shares.values import Shared, concatenate, stack

_CODES_A_PARTY = MAX_REASON_TEXTS + 1
_MARGIN_WIDTH = 47  # which leaves room for weights up to the number of outputs, and for comparing


@dataclass(frozen=True)
class Reasons:
    """Rows × reasons, the largest effect first."""

    signs: Indices  # 1 if the column raised the score, −1 if it lowered it, and 0 if no further column has an effect
    parties: Indices  # among the plan's
    texts: Indices


async def explain(context: Context) -> Reasons | None:
    """Return the reasons, at the server. With several outputs, its test labels weigh their margins."""
    plan, opened = context.plan, []
    for rows in blocks(plan.test, SPECS[plan.model].load().scoring_rows(plan) // (1 + plan.explained_columns)):
        winners = await _winners(await _effects(context, rows), _codes(context, rows), plan.reasons)
        opened.append(await context.engine.open(winners, to=SERVER, what=REASONS))
    if not context.engine.holds(SERVER):
        return None
    codes = np.vstack([part for part in opened if part is not None]).astype(np.int64)
    return Reasons(np.sign(codes), *np.divmod(np.maximum(np.abs(codes) - 1, 0), _CODES_A_PARTY))


def _spans(plan: Plan) -> dict[str, slice]:
    return Layout(plan.groups, plan.explained).spans


def _variants(context: Context, party: str) -> Variants:
    variants = context.own[party].variants
    assert variants is not None
    return variants


async def _effects(context: Context, rows: slice) -> Shared:
    """Return rows × columns."""
    engine, plan, count = context.engine, context.plan, rows.stop - rows.start
    copies = 1 + plan.explained_columns

    @cache
    def inputs(party: str) -> Array:
        (whole, *blanked), span = _variants(context, party).inputs(rows), _spans(plan)[party]
        return np.concatenate([*[whole] * (1 + span.start), *blanked, *[whole] * (copies - 1 - span.stop)])

    [margins] = await SPECS[plan.model].load().margins(context, inputs, copies * count, [])
    margins = await shortened(await rounded(margins, margins.bits, WIDE), _MARGIN_WIDTH)
    margins = margins.reshape(copies, count, plan.outputs)
    effects = margins[:1] - margins[1:]
    if plan.outputs == 1:
        return effects[:, :, 0].T
    shape = count, plan.outputs
    weights = engine.input(SERVER, lambda: context.server_labels.true.test[rows], shape, bits=0, bound=plan.outputs)
    # A row's weights are one 1, or else outputs − 1 and −1 for each of the others.
    return (await dot(effects, weights[None], 2)).within(2 * plan.outputs * effects.bound).T


def _codes(context: Context, rows: slice) -> Shared:
    """Return rows × columns. Of a relay group, the member that supplies a row gives its codes."""
    plan, count = context.plan, rows.stop - rows.start
    most = len(plan.parties) * _CODES_A_PARTY

    def own(party: str) -> Array:
        variants = _variants(context, party)
        return np.outer(variants.held[rows], 1 + plan.parties.index(party) * _CODES_A_PARTY + np.array(variants.texts))

    def shared(party: str) -> Shared:
        return context.engine.input(party, partial(own, party), (count, plan.explained[party]), bits=0, bound=most)

    return concatenate([sum(map(shared, others), shared(first)) for first, *others in plan.groups], 1)


async def _winners(effects: Shared, codes: Shared, count: int) -> Shared:
    """Return the signed codes of the `count` largest effects in each row, and 0 in place of an effect of 0."""
    engine = effects.engine
    factor = await masked(effects)
    lowering = await switch(await negative(factor))
    below, flipped = await engine.together(lowering.times(factor), lowering.times(codes))
    sizes, signed = (effects - below * 2).within(effects.bound), await masked((codes - flipped * 2).within(codes.bound))
    found, largest = [], []
    for _ in range(count):
        hot, best = await arg_max(sizes)
        chosen, remaining = await engine.together(switch(hot), masked(sizes))
        found.append((await chosen.times(signed)).sum(1).within(codes.bound))
        largest.append(best)
        sizes = await (~chosen).times(remaining)
    return await where(await negative(-stack(largest, 1)), stack(found, 1))
