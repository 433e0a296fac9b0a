"""The network on shares, forwards and backwards. All of its weights stand in one vector.

A party with `layers` has an encoder of its own. The head reads the other parties' inputs and those encoders' outputs.
"""

import math
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.models.network.defaults import Training
from colonnade_common.models.plan import ModelPlan
from colonnade_common.numeric.columns import Columns
from colonnade_common.numeric.comparisons import clamp, negative, rounded, shortened
from colonnade_common.numeric.products import Masked, Switch, masked, matmul, switch
from colonnade_common.numeric.room import room_beside
from colonnade_common.shares.values import Shared, concatenate

ACTIVATION_REACH = 256.0  # where bounds would outgrow the ring, values are cut to this
_TAME_WIDTH, _ERROR_WIDTH = 24, 18

Gradients = dict[int, Shared]  # by the place at which their weights start
# From the gradient at an output, note those of the weights, and return the one at the input, if that is shared.
Backward = Callable[[Shared, Gradients], Awaitable[Shared | None]]


@dataclass(frozen=True)
class Dense:
    """A layer's weights are inputs × outputs, then its biases. The first `direct` inputs are parties' own columns."""

    start: int
    direct: int
    inputs: int
    outputs: int
    rectified: bool
    batch: int  # bounds and bits follow from this, and never from the rows at hand, so a row's result is its own

    @property
    def biases(self) -> slice:
        return slice(stop := self.start + self.inputs * self.outputs, stop + self.outputs)


class Network:
    def __init__(self, plan: ModelPlan, training: Training) -> None:
        self.size, self._batch = 0, min(training.batch_size, plan.train)
        self._widths = plan.widths
        self._direct = [group for group in plan.groups if group[0] not in plan.layers]
        self._encoders = [
            # The last layer has no ReLU, because a narrow cut behind one can be zero for every row.
            (group, self._stack(width := plan.widths[group[0]], [width, *layers], rectify_last=len(layers) == 1))
            for group in plan.groups
            if (layers := plan.layers.get(group[0]))
        ]
        direct = sum(plan.widths[group[0]] for group in self._direct)
        cuts = sum(layers[-1].outputs for _, layers in self._encoders)
        self._head = self._stack(direct, [direct + cuts, *training.head, plan.outputs], rectify_last=False)
        self.layers = [layer for _, layers in self._encoders for layer in layers] + self._head

    def _stack(self, direct: int, widths: Sequence[int], *, rectify_last: bool) -> list[Dense]:
        layers: list[Dense] = []
        for inputs, outputs in pairwise(widths):
            is_last = len(layers) == len(widths) - 2
            rectified = rectify_last or not is_last
            layers.append(Dense(self.size, 0 if layers else direct, inputs, outputs, rectified, self._batch))
            self.size = layers[-1].biases.stop
        return layers

    def first_weights(self, seed: int) -> Floats:
        """Draw them as torch does. The output's biases start at zero, since the prior is added apart from them."""
        reach = np.concatenate([np.full((d.inputs + 1) * d.outputs, 1 / math.sqrt(d.inputs or 1)) for d in self.layers])
        reach[self._head[-1].biases] = 0
        weights: Floats = np.random.default_rng(seed).uniform(-reach, reach)
        return weights

    @cached_property
    def decayed(self) -> Floats:
        """Return 1 for each weight, and 0 for each bias."""
        marks = np.ones(self.size)
        for layer in self.layers:
            marks[layer.biases] = 0
        return marks

    async def forward(
        self, weights: Shared, rows: Columns
    ) -> tuple[Shared, Callable[[Shared], Awaitable[list[Shared]]]]:
        """Return the margins, and a function from their gradient to the weights', in pieces that stand in order."""
        engine = weights.engine
        encoded = await engine.each(
            _through(layers, weights, rows.of([group]), None) for group, layers in self._encoders
        )
        cuts = await engine.each(_tamed(cut, _TAME_WIDTH) for cut, _ in encoded)
        bits = min((cut.bits for cut in cuts), default=0)
        joined = concatenate(await engine.each(rounded(cut, bits) for cut in cuts), 1) if cuts else None
        margins, head_backward = await _through(self._head, weights, rows.of(self._direct), joined)

        async def backward(gradient: Shared) -> list[Shared]:
            found: Gradients = {}
            if (at_cuts := await head_backward(gradient, found)) is not None:
                edges = pairwise(np.cumsum([0, *(cut.shape[1] for cut in cuts)]))
                pairs = zip(encoded, edges, strict=True)
                await engine.each(back(at_cuts[:, slice(*edge)], found) for (_, back), edge in pairs)
            return [found[start].reshape(-1) for start in sorted(found)]

        return margins, backward


async def _through(
    layers: Sequence[Dense], weights: Shared, own: Columns, values: Shared | None
) -> tuple[Shared, Callable[[Shared, Gradients], Coroutine[Any, Any, Shared | None]]]:
    steps: list[Backward] = []
    for layer in layers:
        values, step = await _layer(layer, weights, own, values)
        steps.append(step)

    async def backward(gradient: Shared | None, found: Gradients) -> Shared | None:
        for step in reversed(steps):
            assert gradient is not None
            gradient = await step(gradient, found)
        return gradient

    assert values is not None
    return values, backward


async def _layer(layer: Dense, weights: Shared, own: Columns, values: Shared | None) -> tuple[Shared, Backward]:
    engine, rows = weights.engine, len(own)
    matrix = weights[layer.start : layer.biases.start].reshape(layer.inputs, layer.outputs)
    factors: tuple[Masked, Masked] | None = None
    products = [own.times(matrix[: layer.direct])] if layer.direct else []
    if values is not None:
        # The bias doubles the terms at most, and the backward pass multiplies the same values by errors.
        room = min(room_beside(weights.width, terms=2 * layer.inputs), room_beside(_ERROR_WIDTH, terms=layer.batch))
        factors = await engine.together(masked(await _tamed(values, room)), masked(matrix[layer.direct :]))
        products.append(matmul(*factors))
    result = sum(await engine.each(products), weights[layer.biases].broadcast(rows, layer.outputs))
    active: Switch | None = None
    if layer.rectified:
        sums = await masked(result)
        active = ~await switch(await negative(sums))
        result = await active.times(sums)

    async def backward(gradient: Shared, found: Gradients) -> Shared | None:
        widest = max(factors[0].value.width if factors else 0, own.width)
        room = min(room_beside(widest, terms=layer.batch), room_beside(weights.width, terms=layer.outputs))
        gradient = await _tamed(gradient, room)
        gradient = await active.times(gradient) if active else gradient

        def note(start: int, sums: Shared, input_bound: float) -> None:
            found[start] = sums.with_bound(input_bound * gradient.bound * layer.batch, because="no batch is larger")

        note(layer.biases.start, gradient.sum(0), 1)

        async def of_own() -> None:
            if layer.direct:
                note(layer.start, (await own.premultiplied(gradient.T)).T, own.bound)

        async def of_shared() -> Shared | None:
            if factors is None:
                return None
            slope = await masked(gradient)
            note(layer.start + layer.direct * layer.outputs, await matmul(factors[0].T, slope), factors[0].value.bound)
            return await matmul(slope, factors[1].T)

        return (await engine.together(of_own(), of_shared()))[1]

    return result, backward


async def _tamed(values: Shared, room: int) -> Shared:
    """Return `values` as they are if they fit `room` bits, which saves a truncation in a network of default size."""
    if values.width <= room:
        return values
    if values.bound > 16 * ACTIVATION_REACH:
        bits = min(values.bits, min(room, _TAME_WIDTH) - int(ACTIVATION_REACH).bit_length() - 1)
        return await clamp(values, -ACTIVATION_REACH, ACTIVATION_REACH, bits=bits)
    return await shortened(values, min(room, _TAME_WIDTH))
