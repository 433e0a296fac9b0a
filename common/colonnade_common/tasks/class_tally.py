"""Accuracy, F1, the AUC and ROC curves. Arrays by side have the rows with an output first, and then those without."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.functions import log, softmax
from colonnade_common.numeric.grids import SHARE, Digits
from colonnade_common.numeric.ordering import REACH, Order, StepEnds, by_blocks, in_order, is_exact, running
from colonnade_common.numeric.products import Masked, dot, masked, matmul, multiply, number, square, where
from colonnade_common.numeric.ranking import place_of_largest
from colonnade_common.numeric.room import product
from colonnade_common.shares.grid import BIT, Whole
from colonnade_common.shares.ring import NARROW
from colonnade_common.shares.values import Bits, Shared, stack
from colonnade_common.tasks import intervals
from colonnade_common.tasks.spec import CURVES, LEAST_STEP_ROWS, METRICS
from colonnade_common.tasks.tally import MARGIN_BITS, Figures, Findings, Tally
from colonnade_common.tasks.task import HALF, Metrics, Task

MOST_CURVES, LARGEST_MATRIX = 8, 12
A_SHARE = "it is a share of a class"
_INVERSE_BITS = 32
_MOST_TIED = 0.002  # of the pairs, beyond the bins' reach
_LOG_2 = 0.693147


@dataclass(frozen=True)
class Ranked:
    """Outputs × sides × bins."""

    order: Order
    counts: Masked
    shares: Masked  # of the side's rows

    @property
    def reached(self) -> Shared:
        return self.shares.value.cumsum(2).within(1.01, because=A_SHARE)

    async def losses(self) -> Shared:
        """DeLong's method: a row's loss is the share of the other side that stands on the wrong side of it."""
        middles = self.reached - self.shares.value.scaled(-1)
        return await rounded(stack([middles[:, 1], 1 - middles[:, 0]], 1).within(1.01, because=A_SHARE), 14)


class ClassTally(Tally[Task]):
    """Each output is judged by itself, and the metrics are their means."""

    fine = False

    def figures(self) -> Figures:
        rows, outputs, errors = self.scope.rows, self.scope.outputs, self.scope.errors
        ends = CURVES.on(self.counts), max(self.steps - 1, 0) * min(outputs, MOST_CURVES)
        return {
            "decided": (self.main.on(self.counts), 2 * outputs),
            "auc": (self.main.on(SHARE), 1),
            "tied": (self.main.on(BIT), not is_exact(rows, outputs)),
            "auc variance": (METRICS.on(Digits(most=2.0**6, significant=7, signed=False)), errors),
            "wrong": (METRICS.on(Whole(0, rows * outputs**2)), errors and outputs > 1),
            "rows": ends,
            "positives": ends,
        }

    @cached_property
    def present(self) -> Mask:
        return (self.truth.labels > HALF) & self.among[:, None]

    @cached_property
    def sizes(self) -> Floats:
        """Outputs × sides."""
        return np.column_stack([self.present.sum(0), self.among.sum() - self.present.sum(0)]).astype(float)

    @cached_property
    def has_both(self) -> Mask:
        both: Mask = self.sizes.min(1) > 0
        return both

    async def _measure(self, margins: Shared) -> None:
        await self.engine.together(self._decisions(margins), self._order(margins))

    async def _chosen(self, leads: Shared) -> Bits:
        return await negative(-leads)

    async def _decisions(self, margins: Shared) -> None:
        boundary = self.given(
            lambda: np.clip(self.truth.boundary, -REACH, REACH), margins.shape[1], bits=MARGIN_BITS, bound=REACH
        )

        async def decide(rows: slice) -> Shared:
            return await self.only(await number(await self._chosen(margins[rows] - boundary)), rows)

        given, present = await self.engine.together(
            masked(await by_blocks(decide, margins)), masked(self.given(lambda: self.present, *margins.shape))
        )
        await self.open("decided", stack([given.value.sum(0), await dot(given, present, 0)]))
        await self._confusion(given, present)

    async def _confusion(self, given: Masked, present: Masked) -> None:
        if self.figures()["wrong"][1]:
            wrong = await masked((given.value + present.value).sum(1) - (await dot(given, present, 1)) * 2)
            await self.open("wrong", await dot(wrong, wrong, 0))

    async def _ranked_by(self, margins: Shared) -> Shared:
        """Return what rises with each output's score."""
        return margins

    def _centres(self) -> Floats:
        return np.asarray(self.truth.typical)

    async def ranked(self, margins: Shared) -> Ranked:
        outputs = margins.shape[1]
        centres = self.given(lambda: self._centres().clip(-REACH, REACH), outputs, bits=MARGIN_BITS, bound=REACH)
        order = await in_order(await self._ranked_by(margins), centres, fine=self.fine)
        sides = self.given(
            lambda: np.where(self.among[:, None], ~self.present, 2), *margins.shape, bound=2, ring=NARROW
        )
        inverses = self.given(lambda: 1 / self.sizes.clip(1)[..., None], outputs, 2, 1, bits=_INVERSE_BITS)
        counts = await masked((await order.histogram(sides, 4 if self.scope.subset else 2))[:, :2])
        return Ranked(order, counts, await masked((await multiply(counts, inverses)).within(1.01, because=A_SHARE)))

    async def _order(self, margins: Shared) -> None:
        ranked = await self.ranked(margins)
        await self.engine.each(
            [
                self._auc(ranked),
                self._ties(ranked),
                *[self._curves(ranked) for _ in range(self.steps > 0)],
                self._further(ranked),
            ]
        )

    async def _further(self, ranked: Ranked) -> None:
        pass

    async def _auc(self, ranked: Ranked) -> None:
        losses, outputs = await masked(await ranked.losses()), self.scope.outputs
        means = await masked(await rounded((await dot(ranked.shares, losses, 2)).within(1.03, because=A_SHARE), 28))

        async def area() -> None:
            weights = self.given(lambda: self.has_both / max(self.has_both.sum(), 1), outputs, bits=28)
            await self.open("auc", 1 - (await dot(means[:, 0], weights, 0)).within(1.04, because=A_SHARE))

        async def variance() -> None:
            if self.scope.errors:
                spreads = await dot(ranked.shares, await square(losses), 2) - await square(means)
                weights = self.given(lambda: self.has_both[:, None] / (self.sizes - 1).clip(1), outputs, 2, bits=30)
                parts = await multiply(
                    await rounded(spreads.within(1, because="it is a variance of shares"), 28), weights
                )
                await self.open("auc variance", (await rounded(parts, 36)).sum())

        await self.engine.together(area(), variance())

    async def _ties(self, ranked: Ranked) -> None:
        """The two outermost bins also hold all that lies beyond them, in no order."""
        if self.figures()["tied"][1]:
            ends = ranked.shares.value[:, :, [0, -2]]
            pairs = (await product(ends[:, 0], ends[:, 1], bits=20)).sum()
            await self.open("tied", await negative(_MOST_TIED * len(ends) - pairs))

    @cached_property
    def _drawn(self) -> Indices:
        return np.sort(np.argsort(-self.sizes[:, 0] * self.has_both, kind="stable")[:MOST_CURVES])

    async def ends_of(self, counts: Shared, curve: int) -> StepEnds:
        """Space the steps along the ROC curve, so that a rare class keeps its detail, as far as their rows allow."""

        def weights() -> Floats:
            positives, negatives = self.sizes[self._drawn[curve]]
            roomy = 1.2 * LEAST_STEP_ROWS * self.scope.repeats * self.steps
            weight = max(negatives / max(positives, roomy - positives), 1)
            parts: Floats = np.array([[weight], [1]]) / (weight * positives + negatives)
            return parts

        shares = await dot(running(counts) - counts, self.given(weights, 2, 1, bits=_INVERSE_BITS), 0)
        return await self.step_ends(shares.within(1.02, because=A_SHARE), counts.sum(0))

    async def _curves(self, ranked: Ranked) -> None:
        outputs, drawn = self.scope.outputs, min(self.scope.outputs, MOST_CURVES)
        picked = await matmul(
            self.given(lambda: np.eye(outputs)[self._drawn], drawn, outputs), ranked.counts.reshape(outputs, -1)
        )
        counts = picked.within(self.scope.rows, because="one output is picked").reshape(drawn, 2, -1)
        ends = await self.engine.each(self.ends_of(counts[curve], curve) for curve in range(drawn))
        positives = await self.engine.each(own.sums(counts[curve, 0]) for curve, own in enumerate(ends))
        await self.engine.together(
            self.open("rows", stack([own.rows for own in ends])), self.open("positives", stack(positives))
        )

    def _findings(self) -> Findings:
        (given, hits), positives = self.found["decided"], self.sizes[:, 0]
        counted, wrong = given + positives, given + positives - 2 * hits
        cells = self.rows * (2 if self.task.exclusive else len(given))
        scores = 2 * hits[counted > 0] / counted[counted > 0]
        is_tied = bool(self.found.get("tied", 0))
        metrics: Metrics = {
            "accuracy": float(1 - wrong.sum() / cells),
            "f1": float(scores.mean()) if len(scores) else None,
            "auc": self.value("auc") if self.has_both.any() and not is_tied else None,
        }
        notes = [
            f"The metrics of the order are null, since rows of both classes lie over {REACH} logits out."
        ] * is_tied
        if not self.scope.errors:
            return Findings(metrics, curves=self._drawings(), notes=notes)
        # The outputs' errors are taken to go together as their wrong decisions do.
        together = self._wrong_squares(wrong) - wrong.sum() ** 2 / self.rows
        apart = wrong @ (1 - wrong / self.rows)
        effect = max(together / apart, 1) if apart else 1
        variances = {
            "accuracy": together / cells**2,
            "f1": effect
            * (scores * (1 - scores) * (2 - scores) / counted[counted > 0]).sum()
            / max(len(scores), 1) ** 2,
            "auc": effect * self.value("auc variance") / max(self.has_both.sum(), 1) ** 2,
        }
        found = {
            name: intervals.of_share(
                value, variances[name], trials=self.rows if name == "accuracy" else max(self.sizes.min(), 1)
            )
            for name, value in metrics.items()
            if value is not None
        }
        return Findings(metrics, found, self._drawings(), notes)

    def _wrong_squares(self, wrong: Floats) -> float:
        """Return the sum over the rows of the square of how many outputs are wrong."""
        return self.value("wrong") if "wrong" in self.found else float(wrong.sum())

    def _drawings(self) -> dict[str, Any]:
        (given, hits), positives = self.found["decided"], self.sizes[:, 0]
        tallies = np.column_stack([hits, positives - hits, given - hits]).astype(int).tolist()
        curves: list[list[dict[str, float]] | None] = [None] * len(given)
        for curve, output in enumerate(self._drawn if self.steps else ()):
            if self.has_both[output]:
                curves[output] = self.points(self.found["rows"][curve], self.found["positives"][curve], output)
        keys = "found", "missed", "false_alarms", "operating_points"
        return {
            "by_class": [
                dict(zip(keys, (*own, curve), strict=True)) for own, curve in zip(tallies, curves, strict=True)
            ]
        }

    def points(self, rows: Floats, found: Floats, output: int) -> list[dict[str, float]]:
        positives, negatives = self.sizes[output].tolist()
        reached = zip([*rows[rows > 0].tolist(), self.rows], [*found[rows > 0].tolist(), positives], strict=True)
        return [
            {"sensitivity": hits / positives, "specificity": 1 - (given - hits) / negatives, "precision": hits / given}
            for given, hits in reached
        ]


class SoftmaxTally(ClassTally):
    def figures(self) -> Figures:
        outputs = self.scope.outputs
        cells = outputs * (outputs - 1) * (self.scope.curves and outputs <= LARGEST_MATRIX)
        return super().figures() | {"wrong": (METRICS, 0), "confusion": (CURVES.on(self.counts), cells)}

    async def _chosen(self, leads: Shared) -> Bits:
        return await place_of_largest(leads)

    async def _confusion(self, given: Masked, present: Masked) -> None:
        if self.figures()["confusion"][1]:
            await self.open("confusion", (await matmul(present.T, given))[~np.eye(given.shape[1], dtype=np.bool_)])

    async def _ranked_by(self, margins: Shared) -> Shared:
        """log p tells small probabilities apart. Above a half, log 2(1 − p) comes off, for those near 1."""

        async def stretched(rows: slice) -> Shared:
            chances, normaliser = await softmax(margins[rows], 22)
            likely = await negative(HALF - chances)
            # In a row without such a class, the logarithm is not used.
            rest = (1 + 2.0**-18 - (await where(likely, chances)).sum(1, keepdims=True)).within(
                1.01, because="it is a probability"
            )
            return margins[rows] - normaliser - await where(likely, await log(rest, least=2.0**-20, bits=20) + _LOG_2)

        return await by_blocks(stretched, margins)

    def _centres(self) -> Floats:
        chances = self.task.predict(np.broadcast_to(self.truth.typical, (1, self.scope.outputs)))[0].clip(
            1e-9, 1 - 1e-9
        )
        centres: Floats = np.log(chances / np.minimum(2 * (1 - chances), 1))
        return centres

    def _wrong_squares(self, wrong: Floats) -> float:
        """A wrong row has two wrong outputs."""
        return float(2 * wrong.sum())

    def _drawings(self) -> dict[str, Any]:
        if "confusion" not in self.found:
            return super()._drawings() | {"confusion": None}
        matrix = np.diag(self.found["decided"][1])
        matrix[~np.eye(len(matrix), dtype=np.bool_)] = self.found["confusion"]
        return super()._drawings() | {"confusion": matrix.astype(int).tolist()}
