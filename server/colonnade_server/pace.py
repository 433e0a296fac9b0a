"""What the rest of a fit will take, from what one of its steps took on the real links."""

import logging
import time

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.models.plan import size_in_words
from colonnade_common.progress import duration_in_words
from colonnade_server.attempt import Tally

log = logging.getLogger(__name__)


class Pace:
    """The first step also shares the tables, so the second is the one that is measured."""

    def __init__(self, tally: Tally, step_name: str) -> None:
        self._tally, self._name = tally, step_name.lower()
        self._marks: list[Floats] = []

    def step_done(self, left: int) -> None:
        if len(self._marks) == 2:
            return
        wire = self._tally.wire()
        self._marks.append(np.array([time.monotonic(), wire["payload_bytes"], wire["rounds"]]))
        if len(self._marks) == 2 and left:
            step = self._marks[1] - self._marks[0]
            log.info("Each %s takes %s. Up to %d more will take %s.", self._name, _cost(step), left, _cost(left * step))


def _cost(figures: Floats) -> str:
    seconds, size, rounds = figures
    return f"{duration_in_words(seconds)}, {size_in_words(size)} and {rounds:,.0f} round trips"
