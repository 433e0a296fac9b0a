"""The coefficients and effects of a party's columns, and why any is missing. Its reader may be the server."""

from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Floats, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting, Holding
from colonnade_common.models.legend import UNNAMED, Column, Comparison, Legend
from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.effects import Effect, Effects, Turn, effects_shown
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.linear.limits import Limits
from colonnade_common.models.linear.notes import CLUSTERED, UNPUBLISHED, Cause
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.linear.spec import COEFFICIENTS, LARGE_COEFFICIENTS
from colonnade_common.models.losses import counted_people
from colonnade_common.models.owners import MIXED_COLUMNS, Scarcity, label_unit, scarcity_on_shares, units_shown
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.spec import WITHHELD
from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.products import where
from colonnade_common.shares.disclosure import Shown
from colonnade_common.shares.values import Shared

_TURN_BITS, _TIED_AT_ONCE = 32, 256
_CAUSES = {Scarcity.CONSTANT: Cause.CONSTANT, Scarcity.RARE: Cause.RARE, Scarcity.SINGLING: Cause.SINGLING}


def shows(plan: FitPlan) -> list[Shown]:
    shown, limits = units_shown(plan), Limits.of(plan)
    has_effects = not limits.l2 and plan.outputs == 1 and limits.dense
    for party, columns in plan.columns.items():
        for reader in plan.readers(party):
            shown.append(Shown(reader, COEFFICIENTS, (columns + (party == SERVER)) * plan.outputs))
            shown.append(Shown(reader, WITHHELD, columns * _is_judged_on_shares(plan, party)))
            shown += effects_shown(plan, reader, columns) * has_effects
    return shown


def legend(own: Holding) -> Legend:
    """The units are coarse, so that they say next to nothing of the table."""
    whitening: Whitening = own.input_map
    columns = zip(
        own.names, _sizes(whitening.basis), whitening.factor > 0, whitening.scarcity, _ties(whitening), strict=True
    )
    turn = Turn.of(own)
    return Legend(
        columns=[
            Column(name=name, size=size, varies=varies, scarcity=scarcity, tied=tied)
            for name, size, varies, scarcity, tied in columns
        ],
        effects=[
            Comparison(name=own.name, reference=own.reference, columns=list(own.weights), size=size, copied=copied)
            for own, size, copied in zip(own.contrasts, turn.lengths, turn.copied, strict=True)
        ],
    )


def _sizes(turn: Floats) -> Floats:
    """Return powers of two, over which each row's absolute values add up to at most 1."""
    sizes: Floats = np.ldexp(1.0, np.frexp(np.abs(turn).sum(axis=1))[1])
    return sizes


def _ties(whitening: Whitening) -> list[list[int]]:
    """The coefficients of a category's other indicators add up to a rare one's."""
    axes = whitening.axes
    if whitening.is_wide:
        return [[] for _ in axes]
    parts = (np.abs(axes[rows] @ axes.T) > 1e-6 for rows in blocks(len(axes), _TIED_AT_ONCE))
    return [np.flatnonzero(row).tolist() for part in parts for row in part]


def _is_judged_on_shares(plan: FitPlan, party: str) -> bool:
    """The server has its training rows, and has judged its columns by them."""
    return bool(plan.columns[party]) and (party != SERVER or plan.weight_bound is not None or plan.repeats > 1)


async def scarcity_of(objective: Objective | Cox, party: str) -> Shared | None:
    """Return the `Scarcity` of each of `party`'s columns."""
    context = objective.context
    if not _is_judged_on_shares(context.plan, party):
        return None
    return await scarcity_on_shares(
        objective.columns[: context.plan.train].of([[party]]),
        context.plan.columns[party],
        lambda: counted_people(context),
        cache(lambda: context.own[party].input_map.turn()),
    )


async def read_results(
    context: Fitting, party: str, reader: str, scarcity: Shared | None, estimates: Shared, effects: Effects | None
) -> tuple[dict[str, Any], list[str]] | None:
    """Return the entries of a summary about `party`'s columns, and notes, at `reader`."""
    plan, read, scarce = context.plan, context.legend(party, reader), list[_Scarce]()
    judged = await context.engine.open(scarcity, to=reader, what=WITHHELD) if scarcity else None
    if read:
        kinds = np.array([column.scarcity for column in read.columns])
        if judged is not None:
            kinds = judged if plan.widths[party] <= MIXED_COLUMNS else np.where(judged, judged, kinds)
        scarce = [_Scarce.of(read, kind, kinds == kind) for kind in _CAUSES]
    hidden = _any([kind.coefficients for kind in scarce])
    opened, unit = await context.engine.together(
        _coefficients(context, party, reader, estimates, hidden), label_unit(context, reader)
    )
    found: dict[str, Effect | Cause | None] = {}
    if effects and plan.columns[party]:
        found = await effects.open(party, reader, read, _any([kind.effects for kind in scarce]), unit)
    if read is None or opened is None:
        return None

    sizes = np.array([column.size for column in read.columns]).reshape(-1, 1)
    values = [row[0] if len(row) == 1 else row for row in (opened[: len(sizes)] * sizes * unit).tolist()]
    named = zip(read.names, values, hidden, strict=True)
    summary: dict[str, Any] = {"coefficients": {name: None if withheld else value for name, value, withheld in named}}
    if party == SERVER and plan.task.by_row:
        intercepts = (opened[-1] * unit + context.server_labels.offset).tolist()
        summary["intercept"] = intercepts[0] if len(intercepts) == 1 else intercepts
    if effects:
        summary["effects"] = {name: entry if isinstance(entry, dict) else None for name, entry in found.items()}
    notes = [note for kind in scarce if (note := kind.note(read, has_effects=bool(found)))]
    # The name of a rare column would be a small cell.
    notes = notes if reader == party else [UNPUBLISHED] * bool(notes)
    for cause in Cause:
        if lost := [name for name, entry in found.items() if entry is cause and name != UNNAMED]:
            notes.append(cause.note(columns=lost, effects=lost))
    if reader != party:
        return summary, [f"At {party}: {note}" for note in notes]
    return summary, notes + [CLUSTERED] * bool(effects and effects.clusters)


@dataclass(frozen=True)
class _Scarce:
    """Some columns, and the figures that are withheld for them."""

    cause: Cause
    columns: Mask
    coefficients: Mask
    effects: Mask

    @classmethod
    def of(cls, read: Legend, kind: Scarcity, columns: Mask) -> Self:
        coefficients = columns & np.array([own.varies for own in read.columns], np.bool_)  # the others are plainly 0
        for own in compress(read.columns, columns) if kind != Scarcity.CONSTANT else ():
            coefficients[own.tied] = True
        effects = np.array([columns[effect.columns].any() for effect in read.effects], np.bool_)
        return cls(_CAUSES[kind], columns, coefficients, effects)

    def note(self, read: Legend, *, has_effects: bool) -> str | None:
        lost = [effect.name for effect in compress(read.effects, self.effects) if has_effects]
        if not (hidden := list(compress(read.names, self.coefficients))) and not lost:
            return None
        return self.cause.note(columns=list(compress(read.names, self.columns)), effects=lost, coefficients=hidden)


def _any(masks: list[Mask]) -> Mask:
    return np.asarray(np.any(masks, axis=0))


async def _coefficients(context: Fitting, party: str, reader: str, estimates: Shared, hidden: Mask) -> Floats | None:
    """Turn `party`'s weights back to its standardised columns, on shares, and open them in the legend's units."""
    engine, own, turn = context.engine, context.own.get(party), np.empty((0, 0))
    rows = context.plan.columns[party] + (party == SERVER)
    if own:
        turn = own.input_map.basis / _sizes(own.input_map.basis)[:, None]
        turn = np.vstack([turn, own.input_map.offset]) if party == SERVER else turn
    layout = Layout([[party]], context.plan.widths)
    matrix = await Limbed.share(engine, layout, lambda _, block: turn[block], rows=rows, bits=_TURN_BITS, reach=1.01)
    kept = engine.input_bits(reader, lambda: np.append(~hidden, True)[:rows, None], (rows, 1))
    coefficients = await where(kept, await matrix.times(estimates[context.layout.spans[party]]))
    return await engine.open(
        coefficients, to=reader, what=LARGE_COEFFICIENTS if estimates.bound > 2**14 else COEFFICIENTS
    )
