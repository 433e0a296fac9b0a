"""How far one model's AUC is above those of others on the same rows, by DeLong's paired method."""

import math

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.numeric.comparisons import rounded
from colonnade_common.numeric.grids import Digits
from colonnade_common.numeric.products import dot, masked, matmul, square
from colonnade_common.shares.ring import NARROW
from colonnade_common.shares.values import Shared
from colonnade_common.tasks import intervals
from colonnade_common.tasks.class_tally import A_SHARE, ClassTally
from colonnade_common.tasks.spec import ADDED
from colonnade_common.tasks.tally import Figures, Findings

_BITS = 28


class PairedTally(ClassTally):
    """Each output is a model, and the labels stand once for each. The findings are keyed by the others' numbers."""

    def figures(self) -> Figures:
        others, variance = self.scope.outputs - 1, Digits(most=1, significant=6, signed=False)
        return {"gains": (ADDED, others), "variances": (ADDED.on(variance), others)}

    async def _measure(self, margins: Shared) -> None:
        ranked, rows = await self.ranked(margins), len(margins)
        sides = self.given(lambda: ~self.present, *margins.shape, ring=NARROW)
        losses = await ranked.order.looked_up(sides, await ranked.losses())
        gaps = await masked((losses[:, 1:] - losses[:, :1]).within(1.01, because=A_SHARE))

        def shares() -> Floats:
            return np.asarray([self.present[:, 0], ~self.present[:, 0]] / self.sizes[0, :, None].clip(1))

        weights = await masked(self.given(shares, 2, rows, bits=32))
        means = await rounded((await matmul(weights, gaps)).within(1.03, because=A_SHARE), _BITS)
        spreads = (await matmul(weights, await square(gaps)) - await square(means)).within(1.1, because=A_SHARE)
        inverses = self.given(lambda: 1 / (self.sizes[0, :, None] - 1).clip(1), 2, 1, bits=30)
        variances = await dot(await rounded(spreads, _BITS), inverses, 0)
        await self.engine.together(self.open("gains", means[0]), self.open("variances", variances))

    def _findings(self) -> Findings:
        gains = {str(place): gain for place, gain in enumerate(self.found["gains"].tolist())}
        errors = map(math.sqrt, self.found["variances"])
        return Findings({**gains}, {key: intervals.normal(gain, next(errors)) for key, gain in gains.items()})
