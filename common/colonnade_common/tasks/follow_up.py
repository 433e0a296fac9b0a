"""When each row of a survival task is at risk. Only the server knows this."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask

FROM_THE_START = -1.0  # the entry of a row that is at risk even at time 0


@dataclass(frozen=True)
class FollowUp:
    """A row is at risk within its stratum, after its entry and up to its time."""

    events: Mask
    times: Floats
    entries: Floats
    strata: Floats

    @classmethod
    def of(cls, labels: Floats) -> Self:
        """The labels have the entries and the strata as further columns, if the job names either."""
        events, times, *later = labels.T
        entries, strata = later or (np.full(len(labels), FROM_THE_START), np.zeros(len(labels)))
        return cls(events > 0, times, entries, strata)

    def __getitem__(self, rows: Indices) -> "FollowUp":
        return FollowUp(self.events[rows], self.times[rows], self.entries[rows], self.strata[rows])

    def order(self) -> Indices:
        """Within each stratum the latest come first, and at one time the censored."""
        return np.lexsort((self.events, -self.times, self.strata))

    def at_risk(self, times: Floats) -> Mask:
        """Return times × rows, in any stratum."""
        found: Mask = (self.entries < times[:, None]) & (times[:, None] <= self.times)
        return found

    @cached_property
    def _spans(self) -> tuple[Indices, Indices]:
        """The entries and the times as whole numbers, on which no two strata overlap."""
        distinct, places = np.unique(np.append(self.entries, self.times), return_inverse=True)
        starts, ends = places.reshape(2, -1) + self.strata.astype(np.intp) * len(distinct)
        return starts, ends

    def as_people(self, people: Indices) -> Floats:
        """Return weights under which one person's rows add up to at most 1 in any risk set."""
        starts, ends = replace(self, strata=people.astype(np.float64))._spans
        overlaps = np.searchsorted(np.sort(starts), ends) - np.searchsorted(np.sort(ends), starts, "right")
        return np.asarray(1 / overlaps)

    def compared(self) -> Mask:
        """Mark the rows that share a risk set with another. The rest say nothing of any hazard."""
        starts, ends = self._spans
        seen = np.sort(ends[self.events])
        seen = seen[np.searchsorted(np.sort(starts), seen) - np.searchsorted(np.sort(ends), seen) > 1]
        found: Mask = np.searchsorted(seen, ends, "right") > np.searchsorted(seen, starts, "right")
        return found

    def islands(self) -> Indices:
        """Number the sets of rows that are never at risk beside a row of another set."""
        starts, ends = self._spans
        order, found = np.argsort(starts), np.zeros(len(starts), np.intp)
        found[order[1:]] = np.cumsum(starts[order[1:]] >= np.maximum.accumulate(ends[order])[:-1])
        return found
