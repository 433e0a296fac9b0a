"""The coefficients and effects of a party's columns, and why any is missing. Its reader may be the server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask, blocks
from colonnade_common.config.analysis import Analysis
from colonnade_common.config.links import SERVER
from colonnade_common.data.contrast import NOTHING
from colonnade_common.models.context import Fitting, Holding
from colonnade_common.models.legend import UNNAMED, Column, Comparison, Legend
from colonnade_common.models.linear.cases import Cases, cases_shown, is_analysis
from colonnade_common.models.linear.cox import Cox
from colonnade_common.models.linear.crossing import crossed_widths, with_products, without_pieces
from colonnade_common.models.linear.effects import Effect, Effects, Turn, effects_shown
from colonnade_common.models.linear.hazards import baseline_shown
from colonnade_common.models.linear.inputs import Whitening, moments
from colonnade_common.models.linear.likelihood import likelihood_shown
from colonnade_common.models.linear.limits import Limits
from colonnade_common.models.linear.notes import CLUSTERED, GROUPED, ROBUST, UNPUBLISHED, Cause
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.linear.spec import COEFFICIENTS, LARGE_COEFFICIENTS
from colonnade_common.models.losses import counted_people, counted_rows
from colonnade_common.models.marking import terms_of
from colonnade_common.models.owners import (
    MIXED_COLUMNS,
    Among,
    Scarcity,
    label_unit,
    scarcity_of,
    scarcity_on_shares,
    units_shown,
)
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.spec import WITHHELD
from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.products import where
from colonnade_common.shares.disclosure import Shown
from colonnade_common.shares.values import Bits, Shared
from colonnade_common.tasks.follow_up import FollowUp

_TURN_BITS, _TIED_AT_ONCE = 32, 256
_CAUSES = {Scarcity.CONSTANT: Cause.CONSTANT, Scarcity.RARE: Cause.RARE, Scarcity.SINGLING: Cause.SINGLING}


def shows(plan: FitPlan) -> list[Shown]:
    plan = with_products(plan)
    shown = [*units_shown(plan), *cases_shown(plan), *likelihood_shown(plan), baseline_shown(plan)]
    for party, columns in plan.columns.items():
        for reader in plan.readers(party):
            shown.append(Shown(reader, COEFFICIENTS, (columns + (party == SERVER)) * plan.outputs))
            shown.append(Shown(reader, WITHHELD, columns * _is_judged_on_shares(plan, party)))
            shown += effects_shown(plan, party, reader) * Limits.of(plan).has_effects
    return shown


def legend(own: Holding) -> Legend:
    """The units are coarse, so that they say next to nothing of the table."""
    own, marking = without_pieces(own), own.marking
    whitening: Whitening = own.input_map
    columns = zip(
        own.names, _sizes(whitening.basis), whitening.factor > 0, whitening.scarcity, _ties(whitening), strict=True
    )
    turn, terms = Turn.of(own), {name: place for place, name in enumerate(terms_of(own.contrasts) if marking else ())}
    return Legend(
        columns=[
            Column(name=name, size=size, varies=varies, scarcity=scarcity, tied=tied)
            for name, size, varies, scarcity, tied in columns
        ],
        effects=[
            Comparison(
                name=own.name,
                reference=own.reference,
                columns=list(own.weights),
                size=size,
                copied=copied,
                term=terms.get(own.term or own.name, 0),
            )
            for own, size, copied in zip(own.contrasts, turn.lengths, turn.copied, strict=True)
        ],
        terms=list(terms),
        pieces=marking.pieces if marking else [],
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
    knows_its_rows = party == SERVER and plan.weight_bound is None and plan.repeats == 1 and not is_analysis(plan)
    return bool(plan.columns[party]) and not knows_its_rows


async def scarcities_of(objective: Objective | Cox, cases: Cases | None) -> dict[str, Shared]:
    """Return the `Scarcity` of each column that has a reader.

    Where the server chooses terms or rows, it could spread one person over several parties' columns. So all are then
    tested together.
    """
    context, plan = objective.context, objective.context.plan
    judged = [party for party in plan.parties if plan.readers(party) and _is_judged_on_shares(plan, party)]
    among = Among(cases.people, cases.subset.rare_rows) if cases and is_analysis(plan) else None
    sets = [plan.parties] if among and judged and objective.limits.dense else [[party] for party in judged]

    async def of(parties: list[str]) -> dict[str, Shared]:
        found = await scarcity_on_shares(
            objective.columns[: plan.train].of([[party] for party in parties]),
            sizes := {party: plan.columns[party] for party in parties},
            among or partial(counted_people, context),
            cache(lambda party: context.own[party].input_map.turn()),
        )
        return {party: found[span] for party, span in Layout([[party] for party in parties], sizes).spans.items()}

    return {
        party: own
        for found in await context.engine.each(map(of, sets))
        for party, own in found.items()
        if party in judged
    }


def _within_strata(context: Fitting) -> Array:
    """At the server: the `Scarcity` of its columns, where only their differences within a stratum count."""
    own, counted = context.own[SERVER], counted_rows(context)
    islands = FollowUp.of(context.server_labels.taught.train).islands()[counted]
    columns = own.inputs.train[counted] @ own.input_map.turn().to_columns
    _, islands, sizes = np.unique(islands, return_inverse=True, return_counts=True)
    for column in columns.T:
        column -= column[np.lexsort((column, islands))][np.cumsum(sizes) - (sizes + 1) // 2][islands]
    columns = columns.round(8) + np.pi  # a cell of exactly 0 would count as a missing one
    if not columns.size:
        return np.zeros(columns.shape[1], np.int8)
    kinds = scarcity_of(columns, *moments(columns))
    return np.asarray(kinds * (kinds != Scarcity.CONSTANT))


@dataclass(frozen=True)
class Findings:
    """What a fit has found, still on shares."""

    estimates: Shared
    effects: Effects | None
    cases: Cases | None
    scarcities: Mapping[str, Shared]
    thin: Mapping[str, Bits]  # by term


async def read_results(
    context: Fitting, party: str, reader: str, findings: Findings
) -> tuple[dict[str, Any], list[str]] | None:
    """Return the entries of a summary about `party`'s columns, and notes, at `reader`."""
    plan, read, scarce = context.plan, context.legend(party, reader), list[_Scarce]()
    estimates, effects = findings.estimates, findings.effects
    judged, thin = [
        await context.engine.open(own[party], to=reader, what=WITHHELD) if party in own else None
        for own in (findings.scarcities, findings.thin)
    ]
    if read:
        kinds = np.array([column.scarcity for column in read.columns])
        if judged is not None:
            kinds = judged if plan.widths[party] <= MIXED_COLUMNS else np.where(judged, judged, kinds)
        if party == SERVER and plan.staggered:
            kinds = np.where(kinds, kinds, _within_strata(context))
        causes = _CAUSES | ({Scarcity.RARE: Cause.FEW} if is_analysis(plan) else {})
        scarce = [_Scarce.of(read, cause, kinds == kind) for kind, cause in causes.items()]
        if thin is not None:
            within = [at for effect in read.effects if thin[effect.term] for at in effect.columns]
            scarce.append(_Scarce.of(read, Cause.THIN, np.isin(np.arange(len(kinds)), within) & (kinds == 0)))
    hidden = _any([kind.coefficients for kind in scarce])
    opened, unit = await context.engine.together(
        _coefficients(context, party, reader, estimates, hidden), label_unit(context, reader)
    )
    found, terms = dict[str, Effect | Cause | None](), list[Effect]()
    if effects and plan.columns[party]:
        found, terms = await effects.open(party, reader, read, _any([kind.effects for kind in scarce]), unit)
    if read is None or opened is None:
        return None

    sizes = np.array([column.size for column in read.columns]).reshape(-1, 1)
    values = [row[0] if len(row) == 1 else row for row in (opened[: len(sizes)] * sizes * unit).tolist()]
    named = zip(read.names, values, hidden, strict=True)
    coefficients = [(name, None if withheld else value) for name, value, withheld in named if name != NOTHING]
    # A product across parties has no deviation that anybody knows.
    products = sum(crossed_widths(plan)) * (party == SERVER)
    summary: dict[str, Any] = {"coefficients": dict(coefficients[: len(coefficients) - products])}
    if party == SERVER and plan.task.by_row:
        intercepts = (opened[-1] * unit + context.server_labels.offset).tolist()
        summary["intercept"] = intercepts[0] if len(intercepts) == 1 else intercepts
    if effects:
        summary["effects"] = {name: entry if isinstance(entry, dict) else None for name, entry in found.items()}
    if terms and findings.cases and (counts := findings.cases.missing.get((party, reader))) is not None:
        lacking = [int(count) if count >= 0 else None for count in counts]
        summary["terms"] = {name: own | {"missing": n} for name, own, n in zip(read.terms, terms, lacking, strict=True)}
        for own in read.effects:
            (summary["effects"][own.name] or {}).update(term=read.terms[own.term], missing=lacking[own.term])
    notes = [note for kind in scarce if (note := kind.note(read, has_effects=bool(found)))]
    # The name of a rare column would be a small cell.
    notes = notes if reader == party else [UNPUBLISHED] * bool(notes)
    for cause in Cause:
        if lost := [name for name, entry in found.items() if entry is cause and name != UNNAMED]:
            notes.append(cause.note(columns=lost, effects=lost))
    if reader != party:
        return summary, [f"At {party}: {note}" for note in notes]
    robust = GROUPED if plan.grouped else CLUSTERED if plan.repeats > 1 else ROBUST
    return summary, notes + [robust] * bool(effects and effects.clusters)


def by_term(analysis: Analysis, summaries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Where the server has named the terms, gather all parties' effects and tests, in its order."""
    if analysis.terms is None or not any(own.get("effects") for own in summaries):
        return {}
    labels = [term.label for term in analysis.terms]

    def place(entry: tuple[str, Any]) -> int:
        name, figures = entry
        starts = [at for at, label in enumerate(labels) if name == label or name.startswith((f"{label}=", f"{label}["))]
        term = (figures or {}).get("term")
        return labels.index(term) if term in labels else starts[0] if starts else len(labels)

    entries = {
        key: [entry for own in summaries for entry in (own.get(key) or {}).items()] for key in ("effects", "terms")
    }
    return {
        key: dict(sorted((entry for entry in own if entry[0] != UNNAMED), key=place)) for key, own in entries.items()
    }


@dataclass(frozen=True)
class _Scarce:
    """Some columns, and the figures that are withheld for them."""

    cause: Cause
    columns: Mask
    coefficients: Mask
    effects: Mask

    @classmethod
    def of(cls, read: Legend, cause: Cause, columns: Mask) -> Self:
        coefficients = columns & np.array([own.varies for own in read.columns], np.bool_)  # the others are plainly 0
        for own in compress(read.columns, columns) if cause != Cause.CONSTANT else ():
            coefficients[own.tied] = True
        effects = np.array([columns[effect.columns].any() for effect in read.effects], np.bool_)
        return cls(cause, columns, coefficients, effects)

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
