"""Counting rows by class and score on shares."""

from colonnade_common.arrays import Mask
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.comparisons import clamp, floors_of, rounded, shortened, truncate
from colonnade_common.numeric.functions import softmax
from colonnade_common.numeric.lookups import one_hot
from colonnade_common.numeric.polynomials import COARSE
from colonnade_common.numeric.products import dot, masked, matmul, number, where
from colonnade_common.numeric.ranking import place_of_largest
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.shares.ring import NARROW, ROOM, WIDE, ceil_log2
from colonnade_common.shares.values import Bits, Shared, stack
from colonnade_common.tasks.tally import REACH, Counts, Judged, Tally

# A bin's number has two halves, each of this many bits.
_COARSE_BITS, _FINE_BITS = 5, 6
_ALL_ROWS = "no bins together hold more than all the rows"


class ClassTally(Tally):
    half_bits = _COARSE_BITS

    def __init__(self, judged: Judged) -> None:
        super().__init__(judged)
        self._histograms: list[Shared] = []

    async def add(self, margins: Shared, rows: slice) -> None:
        labels = self.engine.input(
            SERVER, lambda: self.judged.labels()[rows], margins.shape, bits=0, bound=1, ring=NARROW
        )
        self._histograms.append(await _histogram(await self._ranked(margins, labels), labels, self.half_bits))

    async def _ranked(self, margins: Shared, labels: Shared) -> Shared:
        """Return what rises with each output's score."""
        return margins

    def _decided(self, histogram: Shared) -> Shared:
        upper = histogram[:, :, histogram.shape[2] // 2 :].sum(2).within(self.judged.rows, because=_ALL_ROWS)
        return stack([upper.sum(1), upper[:, 1]], 1)

    async def open(self) -> Counts | None:
        engine, judged, rows = self.engine, self.judged, self.judged.rows
        histogram = await truncate(stack(self._histograms).sum(0).within(rows, because=_ALL_ROWS), 0, WIDE)
        absent, present = histogram[:, 0], histogram[:, 1]
        pairs, shown = await engine.together(
            dot(present, absent.cumsum(1).within(rows, because=_ALL_ROWS) * 2 - absent, 1),
            where(self._common()[:, None, None], histogram),
        )
        pairs = pairs.within(rows * rows, because="each pair of rows counts at most twice").scaled(-1)
        by_threshold, ordered, decided = await engine.each(map(self.opened, (shown, pairs, self._decided(histogram))))
        if not engine.holds(SERVER):
            return None
        return Counts(by_threshold, ordered, decided, boundary=judged.boundary + judged.shift)

    def _common(self) -> Bits:
        def common() -> Mask:
            present = self.judged.labels() > 0.5
            enough: Mask = (present.sum(axis=0) >= RARE_ROWS) & ((~present).sum(axis=0) >= RARE_ROWS)
            return enough

        return self.engine.input_bits(SERVER, common, (self.judged.outputs,))


class ThresholdTally(ClassTally):
    """The middle of the bins lies at the server's threshold."""

    def __init__(self, judged: Judged) -> None:
        super().__init__(judged)
        # PR-AUC turns on the order of the few highest scores.
        self.half_bits = _COARSE_BITS if judged.rough else _FINE_BITS

    async def _ranked(self, margins: Shared, labels: Shared) -> Shared:
        return margins - self.engine.input(
            SERVER, lambda: self.judged.boundary, (1,), bits=margins.bits, bound=REACH, ring=margins.ring
        )


class SoftmaxTally(ClassTally):
    def __init__(self, judged: Judged) -> None:
        super().__init__(judged)
        self._given: list[Shared] = []

    async def _ranked(self, margins: Shared, labels: Shared) -> Shared:
        margins = await shortened(await rounded(margins, margins.bits, WIDE), ROOM - 3)
        hot, (chances, normaliser) = await self.engine.together(place_of_largest(margins), softmax(margins, 15, COARSE))
        given = await masked(await number(hot, NARROW))
        self._given.append(stack([given.value.sum(0), await dot(given, labels, 0)], 1))
        # This tells apart both the small probabilities and those near 1.
        return await clamp(margins - normaliser, -REACH, 0, bits=15) + chances * REACH

    def _decided(self, histogram: Shared) -> Shared:
        return stack(self._given).sum(0)


async def _histogram(margins: Shared, labels: Shared, half_bits: int) -> Shared:
    """Count by output, label and bin. A bin's number has two halves, whose one-hot rows multiply to its own."""
    engine, half, step_bits = margins.engine, 1 << half_bits, 2 * half_bits - ceil_log2(2 * REACH)
    step = 2.0**-step_bits
    inside = await clamp(margins, step - REACH, REACH - step)
    # A margin of 0 is no positive decision, so a bin holds its upper edge.
    shifted = inside + (REACH - 2.0**-inside.bits)
    (lower, upper), _ = await floors_of(shifted, [step_bits, step_bits - half_bits], NARROW)
    coarse, fine = await engine.together(
        one_hot(upper.scaled(upper.bits) + labels.narrowed() * half, 2 * half, NARROW), one_hot(lower, half, NARROW)
    )
    coarse_rows, fine_rows = await engine.together(masked(coarse), masked(fine))
    counts = await engine.each(
        matmul(coarse_rows[:, output].T, fine_rows[:, output]) for output in range(labels.shape[1])
    )
    return stack(counts).reshape(-1, 2, half * half)
