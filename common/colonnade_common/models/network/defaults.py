"""Settings that fit the table's shape. docs/network.md says how they were chosen."""

import math
from dataclasses import dataclass
from typing import Literal

from colonnade_common.models.network.settings import SplitnnSettings

# On shares a step costs rounds, so a sealed job takes few and large ones. A small table needs half as many, longer.
_STEPS, _RATE = 300, 0.02
_SMALL_TABLE, _MEDIUM_TABLE, _LONG_TABLE = 1000, 5000, 100_000
_BATCH, _PIPELINED_BATCH, _LARGEST_BATCH = 256, 320, 2048
_WIDTH, _WIDEST = 64, 160
_NARROW_INPUT = 64
_DECAY = 3.0
_MOST_DECAY = 0.02  # beyond this, a deep network gives up its smaller classes
_PIPELINED_BATCHES = 8  # a shorter epoch would drain too often to save many rounds


@dataclass(frozen=True)
class Training:
    """`SplitnnSettings` with nothing left out."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    schedule: Literal["constant", "cosine"]
    head: list[int]
    pipeline: int

    def rate(self, progress: float) -> float:
        """Return the step size once this share of the training is done."""
        if self.schedule == "constant":
            return self.learning_rate
        # (1 + cos πt) / 2 by Taylor's series. Parties must agree on it, and `math.cos` may differ by platform.
        angle = math.pi * progress / 2
        cosine = 1.0
        for k in range(16, 0, -2):
            cosine = 1 - cosine * angle * angle / (k * (k - 1))
        return self.learning_rate * cosine * cosine


def width(outputs: int) -> int:
    """Return the units of a default hidden layer."""
    return min(_WIDTH + 8 * (outputs // 2), _WIDEST)


def training(
    settings: SplitnnSettings, *, rows: int, columns: int, outputs: int, steps: int = _STEPS, rate: float = _RATE
) -> Training:
    wanted, pipeline = min(_BATCH * max(1, rows // _LONG_TABLE), _LARGEST_BATCH), settings.pipeline
    if pipeline is None:
        pipeline = int(_PIPELINED_BATCHES * (settings.batch_size or wanted) <= rows <= _LONG_TABLE)
        if pipeline:  # a gradient that comes a step late needs more rows, and a shorter step
            wanted, rate = _PIPELINED_BATCH, 0.7 * rate
    batch = settings.batch_size or -(-rows // -(-rows // wanted))  # of equal sizes
    rate *= math.sqrt(min(_NARROW_INPUT / max(columns, 1), 1))
    if rows <= _SMALL_TABLE:
        steps, rate = steps // 2, 1.5 * rate
    elif rows > (_MEDIUM_TABLE if outputs > 2 else _LONG_TABLE):
        steps *= 2
    decay = min(_DECAY / rows * min(max(columns / _NARROW_INPUT, 1), 4), _MOST_DECAY)
    return Training(
        epochs=settings.epochs or max(round(steps / -(-rows // batch)), 1),
        batch_size=batch,
        learning_rate=settings.learning_rate or rate,
        weight_decay=decay if settings.weight_decay is None else settings.weight_decay,
        schedule=settings.schedule or "cosine",
        head=[width(outputs)] if settings.head is None else settings.head,
        pipeline=pipeline,
    )
