"""Opening the figures about a party's own columns."""

from collections.abc import Callable
from functools import cache

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.models.linear.spec import EFFECTS
from colonnade_common.numeric.comparisons import shortened
from colonnade_common.numeric.products import multiply
from colonnade_common.shares.ring import ROOM
from colonnade_common.shares.values import Shared

_SCALE_BITS = 20


async def open_estimates(estimates: Shared, errors: Callable[[], Floats], *, to: str) -> Floats | None:
    """Open `estimates` in steps of at most 1/128 of their standard `errors`, which `to` has been shown."""
    engine = estimates.engine

    @cache
    def scales() -> Floats:
        powers: Floats = 2 ** np.ceil(-np.log2(errors().clip(2.0**-_SCALE_BITS, 1)))
        return powers

    scale = engine.input(to, scales, estimates.shape, bits=0, bound=2.0**_SCALE_BITS)
    scaled = await multiply(await shortened(estimates, ROOM - 2 - _SCALE_BITS), scale)
    opened = await engine.open(scaled, to=to, what=EFFECTS)
    return None if opened is None else opened / scales()
