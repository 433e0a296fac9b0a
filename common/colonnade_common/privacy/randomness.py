"""Random numbers for privacy noise. They come from the operating system, and no seed can repeat them."""

import math
import os

import numpy as np

from colonnade_common.arrays import Floats


def uniform_from(data: bytes) -> Floats:
    """Return a number strictly between 0 and 1 for each eight bytes."""
    values: Floats = ((np.frombuffer(data, "<u8") >> np.uint64(12)) + 0.5) / 2.0**52
    return values


def uniform(shape: tuple[int, ...]) -> Floats:
    return uniform_from(os.urandom(8 * math.prod(shape))).reshape(shape)


def normal_from(data: bytes) -> Floats:
    """Return a standard normal number for each eight bytes."""
    from scipy.special import ndtri

    values: Floats = ndtri(uniform_from(data))
    return values


def normal(shape: tuple[int, ...]) -> Floats:
    return normal_from(os.urandom(8 * math.prod(shape))).reshape(shape)
