"""Counting people, where one may have several rows."""

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask


def as_people(marks: Mask, people: Indices | None) -> Floats:
    """Divide each row of `marks` among each person's marked rows. Any sum of them is then at most a count of people."""
    if people is None:
        return marks.astype(np.float64)
    return np.array([own / np.bincount(people, own)[people].clip(1) for own in marks]).reshape(marks.shape)
