"""Opening the figures about a party's own columns."""

from collections.abc import Callable
from functools import cache

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.numeric.room import product
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.values import Shared

_SCALE_BITS, _STEP_BITS = 34, 12
_FINER = 4  # than the grid's steps of 1/128, which costs no bit, and leaves room for the fit's own error


async def open_estimates(estimates: Shared, errors: Callable[[], Floats], *, to: str, what: Opening) -> Floats | None:
    """Open `estimates` in steps of at most 1/512 of their standard `errors`, which `to` has been shown."""
    engine = estimates.engine

    @cache
    def scales() -> Floats:
        powers: Floats = 2 ** np.ceil(-np.log2((errors() / _FINER).clip(2.0**-_SCALE_BITS, 1)))
        return powers

    scale = engine.input(to, scales, estimates.shape, bits=0, bound=2.0**_SCALE_BITS)
    scaled = await product(estimates, scale, bits=_STEP_BITS, clamped=True)
    opened = await engine.open(scaled, to=to, what=what)
    return None if opened is None else opened / scales()
