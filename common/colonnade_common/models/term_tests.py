"""Wald's test of several effects at once: θᵀV⁻¹θ, for each term's part of the estimates θ and of their covariance V.

Which effects make up a term is its owner's secret. So all other entries of V are set to 0, and the whole is inverted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Indices, Mask
from colonnade_common.numeric.comparisons import clamp, rounded
from colonnade_common.numeric.functions import log, normalise
from colonnade_common.numeric.products import both, masked, matmul, number, where
from colonnade_common.numeric.room import matrix_product, product
from colonnade_common.numeric.solving import inverse
from colonnade_common.shares.values import Bits, Shared

BITS, LOG_BITS, LEAST_VARIANCE = 30, 16, 2.0**-20
_SQUARE_BITS, _REACH = 40, 2.0**10


@dataclass(frozen=True)
class TermTests:
    party: str
    terms: Callable[[], Indices]  # at that party: the term of each effect, or -1
    sound: Bits  # the effects that are given
    kept: Bits  # the pairs of them that are in one term

    @classmethod
    async def of(cls, party: str, terms: Callable[[], Indices], sound: Bits) -> Self:
        same = sound.engine.input_bits(party, lambda: terms()[:, None] == terms(), (len(sound),) * 2)
        return cls(party, terms, sound, await both(await both(sound[:, None], sound[None]), same))

    async def logs(self, covariance: Shared, estimates: Shared, count: int, *, joint: bool = False) -> Shared:
        """Return the logarithm of the statistic of `count` terms: all, or with `joint` those of several effects."""
        engine, size = estimates.engine, len(estimates)
        diagonal = np.diag_indices(size)
        scale = await masked((await normalise(covariance[diagonal], least=LEAST_VARIANCE)).power(-1))
        half = await product(covariance, scale[None], bits=BITS, clamped=True)
        matrix, vector = await engine.together(
            product(half, scale[:, None], bits=BITS, clamped=True),
            product(estimates, scale[:, None], bits=BITS, clamped=True),
        )
        matrix, vector = await engine.together(clamp(matrix, -4, 4), clamp(vector, -_REACH, _REACH))
        matrix, vector, others = await engine.together(
            where(self.kept, matrix), where(self.sound[:, None], vector), number(~self.sound)
        )
        most = 4.1 * size
        least = most / 2**26
        matrix = matrix + others[:, None] * np.eye(size) + 2 * least * np.eye(size)
        inverted = await rounded(await inverse(matrix, least=least, most=most, error=1e-5), BITS - 6)
        solved = await matrix_product(inverted, vector, bits=BITS, clamped=True)
        parts = await clamp(await product(vector, solved, bits=_SQUARE_BITS, clamped=True), -_REACH, _REACH)

        def members() -> Mask:
            own = self.terms()
            listed = np.flatnonzero(np.bincount(own[own >= 0]) > joint)[:count]
            return np.asarray(np.pad(listed, (0, count - len(listed)), constant_values=-2)[:, None] == own)

        sums = await matmul(engine.input(self.party, members, (count, size), bits=0, bound=1), parts)
        return await log(
            await clamp(sums[:, 0], 2.0**-_SQUARE_BITS, sums.bound), least=2.0**-_SQUARE_BITS, bits=LOG_BITS
        )


def wald(statistic: float, effects: int, degrees: float = 0) -> dict[str, float]:
    """The statistic is χ². With `degrees` of freedom, its p is that of the F test."""
    from scipy.special import chdtrc, fdtrc

    p = fdtrc(effects, degrees, statistic / effects) if degrees > 0 else chdtrc(effects, statistic)
    return {"statistic": float(statistic), "p": float(p)}
