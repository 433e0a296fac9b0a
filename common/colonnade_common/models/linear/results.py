"""What each party is shown of a fit: the coefficients and effects of its own columns, and why any is missing."""

from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting, Holding
from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.effects import Effect, Effects
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.linear.notes import Cause
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.linear.spec import COEFFICIENTS, LARGE_COEFFICIENTS
from colonnade_common.models.losses import counted_rows
from colonnade_common.models.owners import MIXED_COLUMNS, Scarcity, label_unit, scarcity_on_shares
from colonnade_common.models.spec import WITHHELD
from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.shares.values import Shared

_TURN_BITS = 32
_CAUSES = {Scarcity.CONSTANT: Cause.CONSTANT, Scarcity.RARE: Cause.RARE, Scarcity.SINGLING: Cause.SINGLING}


async def own_scarcity(objective: Objective | Cox, party: str) -> Array | None:
    """Return the `Scarcity` of each of `party`'s columns, there."""
    context, own = objective.context, objective.context.own.get(party)
    known = own.input_map.scarcity if own else None
    # The server has its training rows, and has judged its columns by them.
    if not context.plan.columns[party] or (party == SERVER and context.plan.weight_bound is None):
        return known
    columns = objective.columns[: context.plan.train].of([[party]])
    found = await scarcity_on_shares(
        columns,
        context.plan.columns[party],
        lambda: counted_rows(context),
        cache(lambda: context.own[party].input_map.turn()),
    )
    opened = await context.engine.open(found, to=party, what=WITHHELD)
    if opened is None or known is None or columns.layout.width <= MIXED_COLUMNS:
        return opened
    return np.where(opened, opened, known)


async def own_results(
    context: Fitting, party: str, scarcity: Array | None, estimates: Shared, effects: Effects | None
) -> tuple[dict[str, Any], list[str]]:
    """Return `party`'s entries of its summary and its notes, there."""
    own = context.own.get(party)
    scarce = [_Scarce.of(own, kind, scarcity == kind) for kind in _CAUSES] if own and scarcity is not None else []
    hidden = _any([kind.coefficients for kind in scarce])
    opened, unit = await context.engine.together(
        _coefficients(context, party, estimates, hidden), label_unit(context, party)
    )
    found: dict[str, Effect | Cause | None] = {}
    if effects and context.plan.columns[party]:
        found = await effects.open(party, _any([kind.effects for kind in scarce]), unit)
    if own is None or opened is None:
        return {}, []

    values = [row[0] if len(row) == 1 else row for row in (opened * unit).tolist()]
    named = zip(own.names, values, hidden, strict=False)
    summary: dict[str, Any] = {"coefficients": {name: None if withheld else value for name, value, withheld in named}}
    if party == SERVER and context.plan.task.by_row:
        intercepts = (opened[-1] * unit + context.server_labels.offset).tolist()
        summary["intercept"] = intercepts[0] if len(intercepts) == 1 else intercepts
    if effects:
        summary["effects"] = {name: entry if isinstance(entry, dict) else None for name, entry in found.items()}
    notes = [note for kind in scarce if (note := kind.note(own, [*found]))]
    for cause in Cause:
        if lost := [name for name, entry in found.items() if entry is cause]:
            notes.append(cause.note(columns=lost, effects=lost))
    return summary, notes


@dataclass(frozen=True)
class _Scarce:
    """Some columns, and the figures that are withheld for them."""

    cause: Cause
    columns: Mask
    coefficients: Mask
    effects: Mask

    @classmethod
    def of(cls, own: Holding, kind: Scarcity, columns: Mask) -> Self:
        whitening: Whitening = own.input_map
        coefficients = columns & (whitening.factor > 0)  # the others are plainly 0
        if kind != Scarcity.CONSTANT and not whitening.is_wide:
            # The coefficients of a category's other indicators add up to the rare one's.
            coefficients |= (np.abs(whitening.axes @ whitening.axes[columns].T) > 1e-6).any(axis=1)
        effects = np.array([columns[list(contrast.weights)].any() for contrast in own.contrasts], np.bool_)
        return cls(_CAUSES[kind], columns, coefficients, effects)

    def note(self, own: Holding, effects: list[str]) -> str | None:
        # A column that marks absent rows has no name but its effect's, which comes last.
        unnamed = len(self.columns) - len(own.names)
        names = [*own.names, *(contrast.name for contrast in own.contrasts[len(own.contrasts) - unnamed :])]
        lost, hidden = list(compress(effects, self.effects)), list(compress(own.names, self.coefficients))
        if not lost and not hidden:
            return None
        return self.cause.note(columns=list(compress(names, self.columns)), effects=lost, coefficients=hidden)


def _any(masks: list[Mask]) -> Mask:
    return np.asarray(np.any(masks, axis=0))


async def _coefficients(context: Fitting, party: str, estimates: Shared, hidden: Mask) -> Floats | None:
    """Turn `party`'s weights back to its standardised columns, on shares, and open them there."""
    engine, own = context.engine, context.own.get(party)
    turn, lengths = np.empty((0, 0)), np.empty((0, 1))
    if own:
        turn = own.input_map.basis * ~hidden[:, None]
        turn = np.vstack([turn, own.input_map.offset]) if party == SERVER else turn
        lengths = np.maximum(np.abs(turn).sum(axis=1, keepdims=True), 1e-300)
    matrix = await Limbed.share(
        engine,
        Layout([[party]], context.plan.widths),
        lambda _, block: turn[block] / lengths[block],
        rows=context.plan.columns[party] + (party == SERVER),
        bits=_TURN_BITS,
        reach=1.01,
    )
    what = LARGE_COEFFICIENTS if estimates.bound > 2**14 else COEFFICIENTS
    opened = await engine.open(await matrix.times(estimates[context.layout.spans[party]]), to=party, what=what)
    return None if opened is None else opened * lengths
