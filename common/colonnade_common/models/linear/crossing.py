"""Interactions across parties. Each party brings its piece of one, and the pieces are multiplied on shares.

The products are further inputs of the server's. So a fit takes them as its columns, and it reads their effects.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from itertools import product as combinations
from typing import Any, Self, TypeVar

import numpy as np

from colonnade_common.arrays import Array, Floats
from colonnade_common.config.links import SERVER
from colonnade_common.data.contrast import Contrast, Piece
from colonnade_common.models.context import Fitting, Holding
from colonnade_common.models.linear.inputs import Whitening, pulled_in
from colonnade_common.models.linear.limits import Limits
from colonnade_common.models.marking import Carrying, MarkCounts
from colonnade_common.models.plan import ModelPlan
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.room import product
from colonnade_common.shares.values import Shared, concatenate

BITS = 30
SCORING_REACH = 16  # of a piece, whose training rows are no longer than 1
T = TypeVar("T")


def by_crossing(plan: ModelPlan, pieces: Mapping[str, Sequence[T]]) -> list[list[T]]:
    """Deal each party's pieces out to the interactions."""
    left = {party: iter(own) for party, own in pieces.items()}
    return [[next(left[party]) for party in parties] for parties in plan.crossings]


def crossed_widths(plan: ModelPlan) -> list[int]:
    return list(map(math.prod, by_crossing(plan, {party: own.piece_columns for party, own in plan.marks.items()})))


def own_widths(plan: ModelPlan) -> dict[str, int]:
    """Of the inputs without the pieces."""
    return {party: width - (plan.marks[party].carried if plan.crossings else 0) for party, width in plan.widths.items()}


P = TypeVar("P", bound=ModelPlan)


def with_products(plan: P) -> P:
    """Return the plan of a fit in which the products are the server's last columns, and nobody brings pieces."""
    if not (count := sum(crossed_widths(plan))):
        return plan
    inputs = own_widths(plan)
    return plan.model_copy(
        update={
            "widths": {**inputs, SERVER: inputs[SERVER] + count},
            "columns": {**plan.columns, SERVER: plan.columns[SERVER] + count},
        }
    )


def term_counts(plan: ModelPlan, party: str) -> tuple[int, int]:
    """Return how many terms a party has, and how many of those have several effects. The products are the server's."""
    own, widths = plan.marks.get(party, MarkCounts()), crossed_widths(plan) * (party == SERVER)
    return own.terms + len(widths), own.joint + sum(width > 1 for width in widths)


async def multiplied(parts: Sequence[Shared], *, bits: int) -> Shared:
    """Multiply each column of one part with each of the next."""
    found, *others = parts
    for part in others:
        found = (await product(found[:, :, None], part[:, None], bits=bits)).reshape(len(part), -1)
    return found


async def products(plan: ModelPlan, rows: JobRows, values: Callable[[str, slice], Array], *, reach: float) -> Shared:
    """`values` gives some rows of a party's inputs, which end in its pieces. No row of a piece passes the `reach`."""
    pieces: dict[str, list[Shared]] = {}
    for party, counts in ((party, own) for party, own in plan.marks.items() if own.carried):
        edges = np.cumsum([0, *counts.piece_columns])

        def held(block: slice, party: str = party, edges: Array = edges) -> Floats:
            parts = np.split(values(party, block)[:, -edges[-1] :], edges[1:-1], axis=1)
            return np.hstack(
                [own / (np.linalg.norm(own, axis=1, keepdims=True) / reach * 1.000001).clip(1) for own in parts]
            )

        # A join of its own, since it has other values than the party's inputs.
        found = await rows.apart().numbers(party, held, int(edges[-1]), bits=BITS, bound=reach)
        pieces[party] = [found[:, start:stop] for start, stop in pairwise(edges)]
    return concatenate(await rows.engine.each(multiplied(own, bits=BITS) for own in by_crossing(plan, pieces)), 1)


def without_pieces(own: Holding) -> Holding:
    if not isinstance(own.input_map, Carrying):
        return own
    width = own.input_map.inner.width
    return replace(own, input_map=own.input_map.inner, inputs=own.inputs.map(lambda part: part[:, :width]))


def _widened(own: Holding, labels: Sequence[str], pieces: list[list[Piece]]) -> Holding:
    """At the server: name the products, as columns whose cells are all 0 here."""

    def effects() -> Iterator[tuple[str, str, float]]:
        for label, parts in zip(labels, pieces, strict=True):
            names = list(map(":".join, combinations(*(part.names for part in parts))))
            is_plain = len(names) == 1 and "=" not in names[0].replace("==", "")
            for name in [label] if is_plain else names:
                yield name, label, 1 / math.prod(part.scale for part in parts)

    found, start, whitening = list(effects()), len(own.names), own.input_map
    count, (rows, columns) = len(found), whitening.basis.shape
    basis = np.block([[whitening.basis, np.zeros((rows, count))], [np.zeros((count, columns)), np.eye(count)]])
    padded: dict[str, Any] = {
        name: np.pad(getattr(whitening, name), (0, count), constant_values=name == "factor")
        for name in ("mean", "factor", "offset", "scarcity", "resolutions")
    }
    return replace(
        own,
        input_map=Whitening(basis=basis, **padded),
        inputs=own.inputs.map(lambda part: np.pad(part, ((0, 0), (0, count)))),
        names=[*own.names, *(name for name, _, _ in found)],
        contrasts=[
            *own.contrasts,
            *(Contrast(name, {start + place: size}, term=term) for place, (name, term, size) in enumerate(found)),
        ],
    )


@dataclass(frozen=True)
class Inputs:
    """The matrix of a fit: each party's whitened columns, and the products."""

    context: Fitting  # whose plan is `with_products`
    products: Shared | None  # of the training and validation rows

    @classmethod
    async def of(cls, context: Fitting) -> Self:
        plan, labels = context.plan, context.labels
        if not plan.crossings:
            return cls(context, None)
        found = await products(plan, context.rows(plan.joined_rows), context.fitted_rows, reach=1)
        own = {party: without_pieces(holding) for party, holding in context.own.items()}
        if labels:
            marking = own[SERVER].marking
            assert marking is not None
            # A rehearsal opens no figure, so no site sends its names for one.
            pieces = {
                party: [Piece(names=[""] * width, scale=1) for width in counts.piece_columns]
                for party, counts in plan.marks.items()
            }
            pieces |= {SERVER: marking.pieces, **{party: legend.pieces for party, legend in labels.legends.items()}}
            names = [term.label for term in labels.analysis.crossings]
            own[SERVER] = _widened(own[SERVER], names, by_crossing(plan, pieces))
        changes: dict[str, Any] = {"plan": with_products(plan), "own": own}
        return cls(Fitting(**vars(context) | changes), found)

    def _values(self) -> Callable[[str, slice], Floats]:
        reaches = Limits.of(self.context.plan).reaches
        return lambda party, block: pulled_in(self.context.fitted_rows(party, block), reaches[party])

    def _added(self, rows: int) -> Shared | None:
        """Return what the server's own cells lack."""
        if not self.products:
            return None
        before = self.context.plan.widths[SERVER] - self.products.shape[1]
        return concatenate([self.context.engine.zeros((rows, before)), self.products[:rows]], 1)

    async def columns(self, rows: int, bits: int, extra_bits: int = 0) -> Limbed:
        context, limits = self.context, Limits.of(self.context.plan)
        return await Limbed.share(
            context.engine,
            context.layout,
            self._values(),
            rows=context.rows(rows),
            bits=bits,
            extra_bits=extra_bits,
            reach=limits.reach,
            length=limits.length,
            added=self._added(rows),
        )
