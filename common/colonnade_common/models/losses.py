"""The labels, weights and losses of a fit, on shares. Arrays are rows × outputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting
from colonnade_common.numeric.comparisons import rounded, total
from colonnade_common.numeric.products import Masked, masked, multiply
from colonnade_common.numeric.room import product
from colonnade_common.shares.ring import WIDE, Ring, ceil_log2
from colonnade_common.shares.values import Shared, concatenate
from colonnade_common.tasks.follow_up import FollowUp

_QUANTITY_BITS, _RESPONSE_BITS, _WEIGHT_BITS = 22, 12, 22


def label_bits(context: Fitting) -> int:
    if not context.plan.task.has_classes:
        return _QUANTITY_BITS
    return 0 if context.plan.label_epsilon is None else _RESPONSE_BITS


def taught_labels(context: Fitting, *, bound: float, bits: int, ring: Ring = WIDE) -> Shared:
    """Return the labels of the training rows and then of the validation rows, where an outlier is cut to `bound`."""
    plan = context.plan

    def values() -> Floats:
        train, validation, _ = context.server_labels.taught
        context.progress.is_validation_clamped = bool((np.abs(validation) > bound).any())
        return np.vstack([train, validation.clip(-bound, bound)])

    shape = plan.train + plan.validation, plan.task.coded_width(plan.outputs)
    return context.engine.input(SERVER, values, shape, bits=bits, bound=bound, ring=ring)


@dataclass(frozen=True)
class RowWeights:
    """The weights of the training and validation rows, divided by 2^`power`. At most 1, they break no bound."""

    values: Masked | None = None
    power: int = 0  # with that by which the coded labels divide the loss

    @classmethod
    async def share(cls, context: Fitting, chosen: Shared | None = None) -> Self:
        """Only the `chosen` rows have any weight."""
        plan = context.plan
        if (bound := plan.weight_bound) is None:
            return cls(await masked(chosen) if chosen else None, plan.loss_power)

        def scaled() -> Floats:
            assert context.server_labels.weights is not None
            train, validation, _ = context.server_labels.weights
            return (np.vstack([train, validation]) / bound).clip(max=1)

        shape = plan.train + plan.validation, 1 if plan.task.exclusive else plan.outputs
        weights = context.engine.input(SERVER, scaled, shape, bits=_WEIGHT_BITS, bound=1)
        weights = await multiply(chosen, weights) if chosen else weights
        return cls(await masked(weights), ceil_log2(bound) + plan.loss_power)

    async def weigh(self, values: Shared, rows: slice = slice(None)) -> Shared:
        """Multiply `values`, which are `rows` × outputs, and keep their ring."""
        if self.values is None:
            return values
        wide = await rounded(values, values.bits, WIDE)
        return (await product(wide, self.values[rows], bits=wide.bits)).narrowed(values.ring)


async def summed(losses: list[Shared]) -> Shared:
    joined = concatenate([part.reshape(-1) for part in losses])
    return await total(await rounded(joined, joined.bits, WIDE))


def prior_of(context: Fitting) -> Floats:
    """At the server: the best constant margin for each output."""
    labels = context.server_labels
    return context.plan.task.prior(labels.taught.train, labels.training_weights)


def counted_rows(context: Fitting) -> Mask:
    """At the server: mark the training rows that carry any weight, and in survival share a risk set with another."""
    labels = context.server_labels
    counted = FollowUp.of(labels.taught.train).compared() if context.plan.staggered else True
    weights = np.ones((context.plan.train, 1)) if labels.training_weights is None else labels.training_weights
    return np.asarray(weights.any(axis=1) & counted)


def counted_people(context: Fitting) -> Mask:
    """As `counted_rows`, but only the first such row of each ID."""
    counted, people = counted_rows(context), context.server_labels.people
    if people is None:
        return counted
    rows = np.flatnonzero(counted)
    return np.isin(np.arange(len(counted)), rows[np.unique(people[rows], return_index=True)[1]])
