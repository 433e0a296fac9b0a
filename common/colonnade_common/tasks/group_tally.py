"""Judging two classes in groups whose members nobody but one client knows, and that client only in its own table."""

import math
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask, blocks
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import clamp, negative
from colonnade_common.numeric.functions import reciprocal
from colonnade_common.numeric.ordering import REACH, by_blocks, in_order, running
from colonnade_common.numeric.products import both, dot, masked, matmul, multiply, number, square, where
from colonnade_common.numeric.ranking import place_of_largest
from colonnade_common.numeric.room import product
from colonnade_common.shares.grid import BIT
from colonnade_common.shares.ring import NARROW
from colonnade_common.shares.values import Bits, Shared, concatenate, stack
from colonnade_common.tasks import intervals
from colonnade_common.tasks.binary_tally import MEAN_SCORE, scores_of
from colonnade_common.tasks.people import as_people
from colonnade_common.tasks.spec import GROUPS
from colonnade_common.tasks.tally import MARGIN_BITS, Figures, Findings, Scope, Tally, Truth
from colonnade_common.tasks.task import HALF, Metrics, Task

_AT_ONCE = 3  # groups in one histogram, beside all other rows
_SCORE_BITS, _PEOPLE_BITS = 14, 16
_ROWS = "it counts rows"


@dataclass(frozen=True)
class People:
    """For each row."""

    numbers: Indices
    held: Mask  # by the client whose column gives the groups


class GroupTally(Tally[Task]):
    """A group needs `rare_rows` people for its size and its scores, and that many of each class for the rest."""

    def __init__(self, task: Task, scope: Scope, groups: int) -> None:
        super().__init__(task, scope)
        self._groups = groups

    def figures(self) -> Figures:
        counts, groups = GROUPS.on(self.counts), self._groups
        return {
            "shown": (GROUPS.on(BIT), 2 * groups),
            "counts": (counts, 4 * groups),
            "means": (GROUPS.on(MEAN_SCORE), 2 * groups),
            "auc": (GROUPS, groups),
        }

    @property
    def traffic(self) -> float:
        return super().traffic * (1 + self._groups / _AT_ONCE)

    async def judge_groups(
        self, margins: Shared, truth: Truth | None, members: Shared, rare_rows: Shared, people: People | None
    ) -> list[Findings | None]:
        """`members` is rows × groups. Only the server has the `truth` and the `people`."""
        self._members, self._rare_rows, self._people = members, rare_rows, people
        await self.judge(margins, truth)
        return [self._of_group(group) for group in range(self._groups)] if truth else []

    async def _measure(self, margins: Shared) -> None:
        rows, members = len(margins), await masked(self._members)
        labels = self.given(lambda: self.truth.labels > HALF, rows, 1)
        boundary = self.given(lambda: np.clip(self.truth.boundary, -REACH, REACH), 1, bits=MARGIN_BITS, bound=REACH)

        async def terms(part: slice) -> Shared:
            near, own = await clamp(margins[part], -16, 16, bits=12), labels[part]
            scores, flagged = await scores_of(near, _SCORE_BITS), await number(await negative(boundary - margins[part]))
            errors = (await square(scores - own)).within(1, because="a score and a label lie between 0 and 1")
            return concatenate([own * 0 + 1, flagged, own, await multiply(flagged, own), scores, errors], 1)

        shares = self.given(self._shares_of_people, rows, 6, bound=2**_PEOPLE_BITS)
        cells = concatenate([await by_blocks(terms, margins), shares.scaled(-_PEOPLE_BITS)], 1)
        sums = (await matmul(cells.T, members)).within(rows, because=_ROWS)
        people, held = sums[6:9], sums[9:]
        sized = await self._shown(people[:1], held[:1], None)
        shown = stack([sized, await self._shown(people[1:], held[1:], sized)])
        counts = await clamp(sums[:4], 0, rows, bits=0)
        pairs = await multiply(counts[2], counts[0] - counts[2])
        inverses = await reciprocal(stack([counts[0], pairs]), least=1, bits=16)
        means = await product(sums[4:6], inverses[:1], bits=24, clamped=True)
        areas = await product(await self._concordant(margins, labels), inverses[1], bits=16, clamped=True)
        await self.open("shown", shown)
        await self.open("counts", await where(shown[[0, 0, 1, 1]], counts))
        await self.open("means", await where(shown, means))
        await self.open("auc", await where(shown[1], areas))

    def _shares_of_people(self) -> Floats:
        """Return each row's share of a person, of a negative and of a positive one. Then the same, if it is held."""
        assert self._people is not None
        positive = self.truth.labels[:, 0] > HALF
        shares = as_people(np.array([np.ones_like(positive), ~positive, positive]), self._people.numbers)
        both: Floats = np.vstack([shares, shares * self._people.held])
        return np.floor(np.ldexp(both, _PEOPLE_BITS)).T

    async def _shown(self, people: Shared, held: Shared, allowed: Bits | None) -> Bits:
        """Mark the groups with enough of each kind of `people`.

        The others together follow by subtraction. So if they are few, the smallest of the rest goes too. The server
        can also subtract those whom the client lacks, so they are no cover for a few that it has `held`.
        """
        is_firm, is_empty = await self._many_and_none(held)
        is_large = await both((await self._many_and_none(people))[0], ~await both(~is_firm, ~is_empty))
        is_large = await both(is_large, allowed) if allowed else is_large
        hidden = stack([(await where(~is_large, own)).sum(1) for own in (people, held)], 1)
        are_many, are_none = await self._many_and_none(hidden)
        is_safe = await all_of(~(await both(~are_many, ~are_none))[None])
        sizes = people.sum(0)
        covers = await where(await both(is_large, is_firm), math.ceil(sizes.bound) + 1 - sizes)
        return await both(is_large, ~await both(await place_of_largest(covers), ~is_safe))

    async def _many_and_none(self, people: Shared) -> tuple[Bits, Bits]:
        """Return whether each column has enough of every kind of `people`, and whether it has nobody."""
        many = await all_of(~(await negative(people - self._rare_rows)).T)
        return many, await negative(people.sum(0) - 2.0**-_PEOPLE_BITS)

    async def _concordant(self, margins: Shared, labels: Shared) -> Shared:
        """Return each group's pairs of a positive and a negative row that are in the right order. Ties count half."""
        centre = self.given(lambda: np.clip(self.truth.typical, -REACH, REACH), 1, bits=MARGIN_BITS, bound=REACH)
        order, found = await in_order(margins, centre, fine=True), []
        for part in blocks(self._groups, _AT_ONCE):
            count = part.stop - part.start
            kinds = labels + (self._members[:, part] * (2 + 2 * np.arange(count))).sum(1, keepdims=True)
            counts = (await order.histogram(kinds.narrowed(NARROW), 2 + 2 * _AT_ONCE))[0, 2 : 2 + 2 * count]
            found.append(await dot(counts[0::2], running(counts[1::2]) - counts[1::2].scaled(-1), 1))
        return concatenate(found).within(len(margins) ** 2 / 4, because="it counts pairs of two classes")

    def _findings(self) -> Findings:
        return Findings({})

    def _of_group(self, group: int) -> Findings | None:
        (is_sized, has_classes), (predicted, brier) = self.found["shown"][:, group], self.found["means"][:, group]
        rows, flagged, positives, hits = self.found["counts"][:, group].tolist()
        if not is_sized:
            return None
        metrics: Metrics = {"rows": int(rows), "flagged": flagged / rows, "predicted": float(predicted)}
        if not has_classes:
            return Findings(metrics)
        negatives, auc = rows - positives, float(self.found["auc"][group])
        metrics |= {
            "observed": positives / rows,
            "auc": auc,
            "gini": round(2 * auc - 1, 3),
            "accuracy": (negatives - flagged + 2 * hits) / rows,
            "f1": 2 * hits / (flagged + positives),
            "sensitivity": hits / positives,
            "specificity": 1 - (flagged - hits) / negatives,
            "brier": float(brier),
        }
        # Hanley and McNeil (1982), which takes no further figure.
        spread = 1 + (positives - 1) * (1 - auc) / (2 - auc) + (negatives - 1) * auc / (1 + auc)
        variance = auc * (1 - auc) * spread / positives / negatives
        return Findings(metrics, {"auc": intervals.of_share(auc, variance, trials=min(positives, negatives))})
