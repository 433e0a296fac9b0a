"""What the Hessian at the end of a fit says of each direction c among the weights.

With B its inverse, the variance along c is cᵀBc / N. That is in *doubt* by the share cᵀBEBc / cᵀBc, where E is the
curvature that the optimum does not have: the ridge, and some of what the last step lost. Along a direction in which the
loss falls without end, each step loses most of the curvature that is left.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.models.linear.objective import Hessian
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.products import Masked
from colonnade_common.numeric.room import dot_product, matrix_product
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared

_LOST_POWER = -4  # so a step towards no optimum raises a doubt of (e − 1) / 16
_MOST_DOUBT = 2.0**-6  # a standard error is then off by less than 1%
_COPY_POWER = -10
_DOUBT_BITS, _SHARE_BITS = 34, 24


@dataclass(frozen=True)
class Verdicts:
    variances: Shared  # times N
    doubtful: Bits
    copied: Bits  # even before any row was fitted, the ridge had a share in the variance


@dataclass(frozen=True)
class Information:
    first: Shared  # B at the start, where all rows count
    inverse: Shared
    covariance: Shared  # the inverse of the expected Hessian
    doubt: Shared  # BE
    ridge_power: int

    @classmethod
    async def of(
        cls, earlier: Hessian | None, last: Hessian, first: Shared, inverse: Shared, covariance: Shared, *, ridge: float
    ) -> Self:
        lost = ((earlier or last).matrix - last.matrix).scaled(_LOST_POWER)
        excess = await rounded(lost, last.matrix.bits) + ridge * np.eye(len(inverse))
        excess = excess + last.excess if last.excess else excess
        doubt = await matrix_product(inverse, excess, bits=_DOUBT_BITS, clamped=True)
        return cls(first, inverse, covariance, doubt, ceil_log2(ridge))

    async def separated(self) -> Bits:
        """Return whether the doubt in all directions together has grown since the start.

        Along a copy that is only just told apart, it grows with any change of curvature. That is allowed for.
        """
        engine, diagonal = self.doubt.engine, np.diag_indices(len(self.doubt))
        start, now = await engine.together(
            rounded(self.first.scaled(self.ridge_power), _SHARE_BITS), rounded(self.doubt[diagonal], _SHARE_BITS)
        )
        squares = await dot_product(start.reshape(1, -1), start.reshape(1, -1), bits=_SHARE_BITS)
        undecided = start[diagonal].sum() - squares
        return await negative(2 * _MOST_DOUBT - (now.sum() - start[diagonal].sum() - undecided * 64))

    async def along(self, directions: Masked, span: slice) -> Verdicts:
        """`directions` are rows of length 1 or 0, among the weights in `span`."""
        engine, why = self.doubt.engine, "the ridge bounds the inverse"

        async def turned(inverse: Shared) -> tuple[Shared, Shared]:
            rows = await matrix_product(directions, inverse[span], bits=inverse.bits, within=inverse.bound, because=why)
            return rows, await dot_product(
                rows[:, span], directions, bits=bits, within=1.01 * inverse.bound, because=why
            )

        bits = self.inverse.bits - 2
        (rows, variances), (first_rows, first), (_, expected) = await engine.each(
            map(turned, (self.inverse, self.first, self.covariance))
        )
        spread = await matrix_product(directions, self.doubt[span], bits=_DOUBT_BITS - 2, clamped=True)
        doubts, first_doubts = await engine.together(
            dot_product(rows, spread, bits=bits, clamped=True),
            dot_product(first_rows, first_rows.scaled(self.ridge_power), bits=bits, clamped=True),
        )
        allowed, first_allowed = await engine.each(
            rounded(value, bits) for value in (variances.scaled(ceil_log2(_MOST_DOUBT)), first.scaled(_COPY_POWER))
        )
        doubtful, copied = await engine.each(map(negative, (allowed - doubts, first_allowed - first_doubts)))
        return Verdicts(expected, doubtful, copied)

    async def rank(self, penalties: Shared) -> Shared:
        """Return how many weights the rows determine, rather than the `penalties` that their Hessian has."""
        diagonal, why = np.diag_indices(len(penalties)), "no weight is determined more than once"
        factors = self.inverse[diagonal][None], penalties[diagonal][None]
        held = await dot_product(*factors, bits=8, within=len(penalties) + 1, because=why)
        return len(penalties) - await rounded(held, 0)
