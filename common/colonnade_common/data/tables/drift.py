"""Whether a table to be scored is still what the model was trained on.

A column is refused when its change is both plain, as after a change of unit or spelling, and beyond chance.
Chance is the beta-binomial tail, which allows for the training table being a sample too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Floats
from colonnade_common.data.tables.cells import count, match_categories, quote, quote_some
from colonnade_common.data.tables.profile import (
    MEDIAN,
    ColumnProfile,
    Profile,
    count_bins,
    count_codes,
    identified,
    measurements,
    quantile_ranks,
)
from colonnade_common.data.tables.reader import Table
from colonnade_common.data.tables.reading import Reading
from colonnade_common.errors import DataError

_FALSE_ALARMS = 5e-4  # a batch, shared among its columns; few of those are also plain
FEWEST_CELLS = 3  # one odd row is no changed column
_NOTABLE_INDEX = 0.1
_FAR_YEARS = 30


@dataclass(frozen=True)
class Drift:
    """For the owner alone, but for the one flag."""

    stability: dict[str, float]  # the population stability index of each column
    notes: list[str]
    shifted: bool = False  # some column has drifted, or plainly changed

    def describe(self, most: int) -> str:
        """List the `most` columns that have moved furthest."""
        ordered = sorted(self.stability.items(), key=lambda entry: -entry[1])
        indexes = ", ".join(f"{quote(name)} {index:.2f}" for name, index in ordered[:most])
        more = f", and no more in {count(len(ordered) - most, 'other column')}" if len(ordered) > most else ""
        return f"The stability index against the training table, where 0 is alike: {indexes}{more}."


def stability_index(old: Sequence[int], new: Sequence[int]) -> tuple[float, bool]:
    """Return the index of two counts by bin, and whether it is large and more than such tables have by chance."""
    counts = np.array([old, new])
    # Half a row a bin, spread as in both tables together, keeps an empty bin finite and equal tables at 0.
    counts = counts[:, counts.any(axis=0)]
    totals = counts.sum(axis=1, keepdims=True)
    before, after = (counts + counts.sum(axis=0) / totals.sum() / 2 * counts.shape[1]) / (totals + counts.shape[1] / 2)
    index = float(((after - before) * np.log(after / before)).sum())
    by_chance = (counts.shape[1] + 6 * counts.shape[1] ** 0.5) * (1 / np.maximum(totals, 1)).sum()
    return index, bool(index > max(_NOTABLE_INDEX, by_chance))


def check_drift(table: Table, profile: Profile, *, section: str, accept: bool) -> Drift:
    """Compare a table that was read for scoring with `profile`. Unless `accept`, a plain change is a DataError."""
    columns = [column for column in identified(table) if column.name in profile.columns and len(column)]
    stability, changes, notes, shifted = {}, [], [], False
    for column in columns:
        name = column.name
        batch = _Batch(column, profile.columns[name], profile.rows, _FALSE_ALARMS / len(columns))
        stability[name], notable = batch.stability()
        if change := next(batch.changes(profile.readings[name], table.readings[name]), None):
            changes.append(f"The column {quote(name)} {change}.")
            continue
        if notable:
            shifted = True
            notes.append(
                f"The column {quote(name)} has drifted since training: its stability index is {stability[name]:.2f}."
            )
        # New categories are scored as blank, which is said whatever else has changed.
        if (not notable or isinstance(column.dtype, pl.Categorical)) and (
            novelty := batch.novelty(profile.readings[name])
        ):
            notes.append(f"The column {quote(name)} {novelty}.")
    if changes and not accept:
        more = f" In all, {len(changes):,} columns have changed." if len(changes) > 5 else ""
        raise DataError(
            f"the table to score is not what the model was trained on. {' '.join(changes[:5])}{more} Correct the "
            f"table or train again. To score it as it is, set accept_drift = true under [{section}].",
            public="found that its table is no longer what the model was trained on; its own log has the cause.",
        )
    accepted = [f"{change} Scoring goes on, as accept_drift is set." for change in changes]
    return Drift(stability, [*accepted, *notes], shifted or bool(changes))


class _Batch:
    """One column of the new table, beside its profile. A chance below `alarm` is too small to believe."""

    def __init__(self, column: pl.Series, trained: ColumnProfile, trained_rows: int, alarm: float) -> None:
        self._trained, self._trained_rows, self._alarm = trained, trained_rows, alarm
        self._rows, self._is_category = len(column), isinstance(column.dtype, pl.Categorical)
        self._counts: Counter[str] = Counter()
        self._numbers: Floats = np.empty(0)
        if self._is_category:
            found: dict[str, int] = dict(column.drop_nulls().alias("value").value_counts().rows())
            known = match_categories(found, trained.counts)
            for word, repeats in found.items():
                self._counts[known.get(word, word)] += repeats
        else:
            self._numbers = measurements(column)
            self._counts.update(count_codes(self._numbers) if trained.counts else {})
        self._present = self._counts.total() if self._is_category else len(self._numbers)
        self._values = self._numbers[self._numbers != 0]
        self._unknown = [word for word, _ in self._counts.most_common() if word not in trained.counts]

    def stability(self) -> tuple[float, bool]:
        trained, unknown = self._trained, sum(self._counts[word] for word in self._unknown)
        if trained.counts:
            old, new = [*trained.counts.values(), 0], [*(self._counts[word] for word in trained.counts), unknown]
        else:
            old = [*trained.bins, trained.zeros]
            new = [*count_bins(self._values, trained.quantiles), self._present - len(self._values)]
        return stability_index([*old, trained.missing], [*new, self._rows - self._present])

    def novelty(self, trained: Reading) -> str | None:
        """Say what training never had. In a row or two, that is all that a change can show."""
        low, high = self._trained.quantiles[[0, -1]]
        far = self._values[np.abs(self._values - (low + high) / 2) > 2 * max(high - low, abs(high) / 100)]
        if self._is_category and self._unknown:
            return f"has {quote_some(self._unknown, 3)}, which training lacked and which counts as missing"
        if trained.type == "number" and len(far):
            return f"has {far[0]:.4g}, far from the {low:.4g} to {high:.4g} of training"
        return (
            "is blank in every row, and never was in training" if not (self._present or self._trained.missing) else None
        )

    def changes(self, trained: Reading, now: Reading) -> Iterator[str]:
        """Yield the ways in which the column has plainly changed."""
        profile, known = self._trained, self._trained_rows - self._trained.missing
        if not known or (len(profile.counts) == 1 and not profile.missing):
            return  # the model has learnt nothing from its values
        if self._has_taken_over(self._rows - self._present, self._rows, profile.missing, self._trained_rows):
            was = profile.missing / self._trained_rows
            yield f"is blank in {self._rows - self._present:,} of {self._rows:,} rows, against {was:.0%} in training"
        if not self._present:
            return
        if self._is_category:
            yield from self._new_values(known)
            return
        # Time moves on, so later dates and years are no change.
        is_year = trained.type == "number" and 1900 <= profile.quantiles[0] <= profile.quantiles[-1] <= 2100
        if trained.type == "date" or (is_year and not (profile.quantiles % 1).any()):
            yield from self._other_era(1 if is_year else 365.25)
            return
        yield from self._other_unit(trained.unit, now.unit)
        if profile.counts:
            yield from self._new_values(known)
        # A batch of one kind of person may well have a flag at 0 throughout.
        elif self._has_taken_over(self._present - len(self._values), self._present, profile.zeros, known):
            zeros, was = self._present - len(self._values), profile.zeros / known
            yield f"is 0 in {zeros:,} of {self._present:,} cells, against {was:.0%} in training"
        yield from self._moved(known - profile.zeros)

    def _has_taken_over(self, cells: int, among: int, trained: int, trained_among: int) -> bool:
        """Whether blanks or zeros have replaced more than half of the other cells."""
        plain = cells / among > (1 + trained / trained_among) / 2
        return plain and _chance(cells, among, trained, trained_among) < self._alarm

    def _new_values(self, known: int) -> Iterator[str]:
        """A fifth of the cells are new values, or new values stand where a known one has gone."""
        counts = self._trained.counts
        unknown = sum(self._counts[word] for word in self._unknown)
        gone = max((repeats for word, repeats in counts.items() if not self._counts[word]), default=0)
        replaced = gone >= known / 100 and unknown / self._present >= gone / known / 2
        if not (replaced or unknown >= self._present / 5):
            return
        # Values that training saw once tell how many it has not seen (Good and Turing).
        chance = _chance(unknown, self._present, list(counts.values()).count(1), known)
        if replaced and unknown >= FEWEST_CELLS:  # any of the values could have gone
            chance *= min(1, 10 * len(counts) * _chance(self._present, self._present, known - gone, known))
        if chance < self._alarm:
            yield (
                f"has {quote_some(self._unknown, 3)} in {unknown:,} of {self._present:,} cells, "
                f"where training had only {quote_some(list(counts), 5)}"
            )

    def _other_era(self, year: float) -> Iterator[str]:
        low, high = self._trained.quantiles[[0, -1]] + np.array([-1, 1]) * _FAR_YEARS * year
        far = int(((self._numbers < low) | (self._numbers > high)).sum())
        if far >= max(FEWEST_CELLS, self._present / 2):
            yield f"is more than {_FAR_YEARS} years from any date of training in {far:,} of {self._present:,} cells"

    def _other_unit(self, trained: str, now: str) -> Iterator[str]:
        low, high = self._trained.quantiles[[0, -1]]
        # A unit that has only come or gone may be the same one, unless the values say otherwise.
        outside = len(self._values) and not ((low <= self._values) & (self._values <= high)).any()
        if trained != now and ((trained and now) or outside):
            yield f"is in {now or 'no unit'}, and was in {trained or 'no unit'} in training"

    def _moved(self, known: int) -> Iterator[str]:
        """Half of the values are beyond nearly all of training's, or their usual size is a multiple of what it was."""
        values, quantiles, sizes = self._values, self._trained.quantiles, self._trained.sizes
        if len(values) < FEWEST_CELLS or not known:
            return
        size = float(np.median(np.abs(values)))
        factor = max(size / sizes[MEDIAN], sizes[MEDIAN] / size)
        outside = ((values < quantiles[1]) | (values > quantiles[-2])).mean()
        if not (outside >= 0.5 or factor >= 5 or (factor >= 2 and not sizes[3] <= size <= sizes[-4])):
            return
        ranks = quantile_ranks(known)
        cells, trained = [], []
        for batch, edges in (values, quantiles), (np.abs(values), sizes):
            cells += [_beyond(batch, edges), _beyond(-batch, -edges)]
            trained += [known - 1 - ranks, ranks]
        # The tails at neighbouring edges rise and fall together, so they count as far fewer than 60 trials.
        if _chance(np.concatenate(cells), len(values), np.concatenate(trained), known) < self._alarm / 5:
            yield (
                f"has values around {np.median(values):.4g} (from {values[0]:.4g} to {values[-1]:.4g}), where training "
                f"had them around {quantiles[MEDIAN]:.4g} (from {quantiles[0]:.4g} to {quantiles[-1]:.4g})"
            )


def _chance(cells: int | Array, among: int, trained: int | Array, trained_among: int) -> float:
    """Return the chance of so many `cells` of a kind that `trained` cells were in training; of several, the least."""
    from scipy.stats import betabinom

    scale = min(1, 10_000 / among)  # the tail is a sum over the batch
    tails = betabinom.sf(np.floor(cells * scale) - 1, round(among * scale), trained + 1, trained_among - trained + 1)
    return float(np.where(np.asarray(cells) >= FEWEST_CELLS, tails, 1).min())


def _beyond(values: Floats, edges: Floats) -> Array:
    return len(values) - np.searchsorted(np.sort(values), edges, side="right")
