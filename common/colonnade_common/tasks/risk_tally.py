"""Harrell's C-index, and survival by thirds of risk."""

from functools import cached_property, partial

import numpy as np

from colonnade_common.arrays import Floats, Indices, blocks
from colonnade_common.numeric.comparisons import negative
from colonnade_common.numeric.grids import Steps
from colonnade_common.numeric.products import masked, where
from colonnade_common.numeric.shuffles import Shuffle
from colonnade_common.seeds import shuffled
from colonnade_common.shares.ring import on_grid
from colonnade_common.shares.values import Shared
from colonnade_common.tasks import intervals
from colonnade_common.tasks.follow_up import FollowUp
from colonnade_common.tasks.tally import Figures, Findings, Tally
from colonnade_common.tasks.task import HALF, Task

# Each row meets all the others, or some on either side of it in a random ring: about so many pairs in all, and at least
# so many a side. That adds an error of about 0.001. A stratum's rows stand together there, or few would ever meet.
_NEIGHBOURS, _ALL_PAIRS, _FEWEST = 1024, 1 << 22, 16
_PAIRS, _PAIR_BYTES, _PERIODS, _BITS = 1 << 17, 100, 6, 16


class RiskTally(Tally[Task]):
    most_steps = 3

    def figures(self) -> Figures:
        counts = Steps(0, self.scope.rows, per_unit=1)
        return self.sum_figures("concordant", 2 * _NEIGHBOURS) | self.step_figures(counts, 2 * _PERIODS)

    @property
    def traffic(self) -> float:
        return super().traffic + _PAIR_BYTES * self.scope.rows * len(self._offsets)

    @property
    def _offsets(self) -> Indices:
        if self.scope.rows <= 2 * _NEIGHBOURS + 1:
            return np.arange(1, self.scope.rows)
        side = max(_ALL_PAIRS // (2 * self.scope.rows), _FEWEST)
        return np.delete(np.arange(-side, side + 1), side)

    async def _measure(self, margins: Shared) -> None:
        await self.engine.together(self._concordance(margins[:, 0]), self._survival(margins))

    async def _concordance(self, risks: Shared) -> None:
        """Count each row's comparable pairs in which the earlier event has the higher risk, with ties as a half."""
        rows, ring = len(risks), await Shuffle.of(self.engine, lambda: self._ring, len(risks))
        values, balance = await masked(await ring(risks)), self.engine.zeros((rows,), _BITS)
        places, self._comparable = np.arange(rows), np.zeros(rows)
        for part in blocks(len(self._offsets), _PAIRS // rows):
            offsets = self._offsets[part, None]
            others, back = (places + offsets) % rows, (places - offsets) % rows
            lower = await negative(values[None] - values[others])
            signed = await where(lower, self.given(partial(self._signs, others), *others.shape, bits=_BITS))
            balance += (signed + signed[np.arange(len(back))[:, None], back]).sum(0)
        comparable = self.given(lambda: self._comparable, rows, bits=_BITS, bound=2 * _NEIGHBOURS)
        concordant = (await ring.undo(balance) + comparable).scaled(-1)
        await self.open_sum("concordant", concordant, lambda: self._comparable)

    @cached_property
    def _ring(self) -> Indices:
        rows = shuffled(self.scope.rows, 0, "pairs")
        return rows[np.argsort(FollowUp.of(self.truth.labels).strata[rows], kind="stable")]

    @cached_property
    def _weights(self) -> Floats:
        """For how many of its stratum's pairs each row's pairs stand, relative to the most."""
        strata = FollowUp.of(self.truth.labels).strata.astype(np.intp)
        sizes = np.bincount(strata)[strata].clip(2)
        side = np.minimum(self._offsets.max(initial=1), sizes - 1)
        weights = sizes * (sizes - 1) / (side * (2 * sizes - side - 1))
        return on_grid(weights / weights.max(), _BITS)

    @cached_property
    def _turns(self) -> Indices:
        """A censoring comes after the events of its time."""
        events, times = self.truth.labels.T[:2]
        turns: Indices = 2 * np.unique(times, return_inverse=True)[1] + (events < HALF)
        return turns

    def _signs(self, places: Indices) -> Floats:
        """Return, along the ring, a pair's weight if the other row is known to have the event first, or minus that."""
        others = self._ring[places][:, np.argsort(self._ring)]
        events, later = self.truth.labels[:, 0], np.sign(self._turns - self._turns[others])
        signs: Floats = later * np.where(later > 0, events[others], events) * self.among * self.among[others]
        own = FollowUp.of(self.truth.labels)
        beside = np.maximum(own.entries, own.entries[others]) < np.minimum(own.times, own.times[others])
        signs *= (beside & (own.strata == own.strata[others])) * self._weights
        self._comparable += np.abs(signs).sum(0)
        return signs[:, self._ring]

    @cached_property
    def _times(self) -> Floats:
        """The ends of periods with equally many events."""
        events, times = self.truth.labels.T[:2]
        ends: Floats = np.quantile(
            times[events > HALF] if events.any() else times, np.arange(1, _PERIODS + 1) / _PERIODS
        )
        return ends

    async def _survival(self, margins: Shared) -> None:
        def life_table() -> Floats:
            """Rows × (its event in each period, and then how much of each it is at risk)."""
            events, times = self.truth.labels[:, :1], self.truth.labels[:, 1:2]
            starts, entries = np.append(-1e-9, self._times[:-1]), FollowUp.of(self.truth.labels).entries[:, None]
            ended = events * (starts < times) * (times <= self._times)
            until, before = (
                ((ends - starts) / (self._times - starts).clip(1e-9)).clip(0, 1) for ends in (times, entries)
            )
            return np.hstack([ended, np.maximum(ended, until) - before])

        if self.steps:
            await self.open_steps(margins, self.given(life_table, len(margins), 2 * _PERIODS, bits=8))

    def _findings(self) -> Findings:
        index = min(self.value("concordant") / pairs, 1) if (pairs := float(self._comparable.sum())) else None
        found = {}
        if self.scope.errors and index is not None:
            # Each pair counts for both of its rows.
            variance = (2 * index * self.value("concordant spread")) ** 2
            found["c_index"] = intervals.of_share(index, variance, trials=self.truth.labels[:, 0].sum())
        steps = [
            {"rows": rows, "times": self._times.tolist(), "survival": np.cumprod(1 - events / at_risk.clip(1)).tolist()}
            for rows, sums in self.found_steps()
            for events, at_risk in [sums.reshape(2, -1)]
        ]
        return Findings({"c_index": index}, found, {"by_risk": steps or None})
