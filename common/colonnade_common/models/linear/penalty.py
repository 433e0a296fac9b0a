"""The L2 penalty over N, on the weights of the whitened inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.models.context import Fitting
from colonnade_common.models.linear.inputs import Whitening
from colonnade_common.models.linear.limits import Limits
from colonnade_common.numeric.products import Masked, masked
from colonnade_common.numeric.room import bits_left, dot_product, joined, product
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Shared, concatenate

VALUE_BITS = 24
_SCALE_BITS, _LEVEL = 12, 256  # times the ridge. Under 128, conjugate residuals run out of bits and stall.


@dataclass(frozen=True)
class Penalty:
    limits: Limits
    factors: Masked  # a column
    scales: Masked | None = None  # for conjugate residuals on a wide table: they make the penalties about equal

    @classmethod
    async def share(cls, context: Fitting, limits: Limits, *, power: int = 0) -> Self:
        """The loss has been divided by 2^`power`."""
        engine, plan, most = context.engine, context.plan, limits.heaviest_penalty
        bits = min(12 - ceil_log2(limits.ridge), bits_left(4 * most), limits.hessian_bits)

        def own(party: str) -> Floats:
            whitening: Whitening = context.own[party].input_map
            return whitening.penalties(limits.l2 * 2.0 ** -(limits.rows_power + power))[:, None].clip(max=most)

        def shared(values: Callable[[str], Floats], bits: int, bound: float) -> Shared:
            return concatenate(
                [engine.input(p, partial(values, p), (plan.widths[p], 1), bits=bits, bound=bound) for p in plan.parties]
            )

        def scale(party: str) -> Floats:
            level = _LEVEL * limits.ridge
            return np.sqrt(level / (own(party) + level)).clip(2.0**-_SCALE_BITS)

        # A loss that is no sum over rows ignores the intercept, so the penalty holds that at 0.
        held = np.eye(sum(plan.widths.values()), 1) * (not plan.task.by_row)
        factors = await masked(shared(own, bits, most) + held)
        return cls(limits, factors, await masked(shared(scale, _SCALE_BITS, 1)) if limits.wide else None)

    async def _pull(self, weights: Shared, bits: int) -> Shared:
        """Return its gradient. The softmax ignores a shift of all classes, so that is penalised too."""
        pull = await product(self.factors, weights, bits=bits, clamped=True)
        if not self.limits.plan.task.exclusive:
            return pull
        return pull + await joined(
            [weights.sum(1, keepdims=True).scaled(-ceil_log2(weights.shape[1]))], bits, clamped=True
        )

    async def at(self, weights: Shared) -> tuple[Shared, Shared]:
        """Return its value and its gradient."""
        pull = await self._pull(weights, self.limits.gradient_bits)
        stretch = await dot_product(pull.reshape(1, -1), weights.reshape(1, -1), bits=VALUE_BITS, clamped=True)
        return stretch.scaled(-1), pull

    def hessian(self, outputs: int) -> Shared:
        """Return it over the flattened weights, with the ridge."""
        limits, width = self.limits, len(self.factors)
        diagonal = self.factors.value.broadcast(width, outputs).reshape(-1, 1) + limits.ridge
        shifts = np.kron(np.eye(width), np.ones((outputs, outputs))) * limits.plan.task.exclusive
        return diagonal * np.eye(width * outputs) + np.ldexp(shifts, -ceil_log2(outputs))
