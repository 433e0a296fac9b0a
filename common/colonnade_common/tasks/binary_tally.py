"""What two classes add: the metrics for rare outcomes, calibration, and the choice of a threshold."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.comparisons import absolute, below, clamp, negative, rounded
from colonnade_common.numeric.functions import reciprocal, sigmoid_and_softplus
from colonnade_common.numeric.grids import Digits, Steps
from colonnade_common.numeric.ordering import row_blocks, running
from colonnade_common.numeric.polynomials import COARSE
from colonnade_common.numeric.products import dot, masked, multiply, square, switch, where
from colonnade_common.numeric.ranking import largest, place_of_largest
from colonnade_common.numeric.room import product
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Shared, concatenate
from colonnade_common.tasks import intervals
from colonnade_common.tasks.class_tally import A_SHARE, ClassTally, Ranked
from colonnade_common.tasks.spec import CURVES, LEAST_STEP_ROWS, MOST_STEPS, THRESHOLD
from colonnade_common.tasks.tally import SUMMED_BITS, Figures, Findings, Scope, Truth
from colonnade_common.tasks.task import Metrics, Task
from colonnade_common.tasks.thresholds import Rule, Sensitivity

# The logits of 0.1 to 0.9.
_TENTHS = (-2.197225, -1.386294, -0.847298, -0.405465, 0, 0.405465, 0.847298, 1.386294, 2.197225)
_SATURATED = 16
_DECILES = [tenth / 10 for tenth in range(1, 10)]
# Further ends of steps, as far as the rows allow. A rare class needs its detail among the highest scores.
_FINER = 0.05, 0.15, 0.025, 0.25, 0.0125, 0.075, 0.35, 0.005, 0.45, 0.002, 0.55, 0.65, 0.75, 0.85, 0.95
_THRESHOLDS = Steps(-15, 15, per_unit=64)

MEAN_SCORE = Digits(most=2, octaves=15, signed=False)


class BinaryTally(ClassTally):
    most_steps = MOST_STEPS
    fine = True  # PR-AUC turns on the order of the few highest scores

    def __init__(self, task: Task, scope: Scope) -> None:
        super().__init__(task, scope)
        if self.steps > len(_DECILES):
            ends, roomy = [0, *_DECILES, 1], 1.2 * LEAST_STEP_ROWS * scope.repeats / scope.rows
            for end in _FINER:
                ends += [end] * (len(ends) <= self.steps and min(abs(end - other) for other in ends) >= roomy)
            self.ends, self.steps = sorted(ends)[1:-1], len(ends) - 1

    def figures(self) -> Figures:
        scores = Digits(2.0 ** ceil_log2(self.scope.rows), octaves=15, significant=7, signed=False)
        return (
            super().figures()
            | dict.fromkeys(("pr_auc", "ks", "calibration_error"), (self.main, 1))
            | self.sum_figures("brier", 1)
            | self.step_figures(scores, 1)
            | {"thresholds": (CURVES.on(_THRESHOLDS), len(self.ends))}
            | {"predicted": (self.main.on(MEAN_SCORE), self.scope.rates)}
        )

    async def _measure(self, margins: Shared) -> None:
        await self.engine.together(super()._measure(margins), self._calibration(margins))

    async def _calibration(self, margins: Shared) -> None:
        squares, under = [], self.engine.zeros((len(_TENTHS) + 1,))
        for rows in row_blocks(margins):
            near = await clamp(margins[rows], -_SATURATED, _SATURATED, bits=12)
            scores, tenths = await self.engine.together(scores_of(near, SUMMED_BITS // 2), below(near[:, 0], _TENTHS))
            labels = self.given(lambda rows=rows: self.present[rows], *near.shape)  # type: ignore[misc]
            gaps, on = await self.engine.together(
                masked((await self.only(scores, rows) - labels)[:, 0]), switch(tenths)
            )
            squares.append((await square(gaps)).within(1, because="a score and a label lie between 0 and 1"))
            under += concatenate([(await on.times(gaps)).sum(1), gaps.value.sum()])

        async def error() -> None:
            sizes = await absolute(under - concatenate([self.engine.zeros((1,)), under[:-1]]), under.bits)
            mean = await multiply(sizes.sum(), self.given(lambda: 1 / self.rows, 1, bits=36))
            await self.open("calibration_error", mean.within(1.01, because="no gap is over 1"))

        if self.scope.rates:
            whole = under[-1] + self.given(lambda: self.sizes[0, 0], 1, bound=len(margins))
            mean = await multiply(whole, self.given(lambda: 1 / self.rows, 1, bits=36))
            await self.open("predicted", mean.within(1.01, because="no score is over 1"))
        await self.engine.together(error(), self.open_sum("brier", concatenate(squares), lambda: np.ones(len(margins))))

    async def _further(self, ranked: Ranked) -> None:
        async def average_precision() -> None:
            found = running(ranked.counts.value[0])
            precisions = await _ratios(found[0], found.sum(0))
            await self.open("pr_auc", (await dot(ranked.shares[0, 0], precisions, 0)).within(1.03, because=A_SHARE))

        async def widest_gap() -> None:
            gaps = await _gaps(ranked)
            await self.open("ks", await largest(concatenate([gaps, -gaps])))

        await self.engine.together(average_precision(), widest_gap())

    async def _curves(self, ranked: Ranked) -> None:
        counts = ranked.counts.value[0]

        async def by_bin() -> tuple[Shared, Shared]:
            values, floors = await ranked.order.levels()
            return await multiply(await scores_of(values, 20), counts.sum(0)), floors

        sizes = counts.sum(0).within(self.scope.rows, because="it counts rows")
        shares = (running(sizes) - sizes).times(1 / self.scope.rows, 32)
        ends, (scores, floors) = await self.engine.together(self.step_ends(shares, sizes), by_bin())
        positives, sums, edges = await self.engine.together(ends.sums(counts[0]), ends.sums(scores), ends.last(floors))
        sums = concatenate([sums, scores.sum()]).within(self.scope.rows, because="no score is over 1")
        await self.engine.together(
            self.open("positives", positives),
            self.open("thresholds", edges - 0.5 / _THRESHOLDS.per_unit),  # rounded down, to stay under tied rows
            self.open_differences(ends, sums[:, None]),
        )

    async def threshold(self, rule: Rule, margins: Shared, truth: Truth | None) -> float | None:
        """Return the threshold that `rule` asks for, at the server. Both classes must have rows."""
        self.engine, self._truth = margins.engine, truth
        ranked = await self.ranked(margins)
        found = running(ranked.counts.value[0])
        if isinstance(rule, Sensitivity):
            wanted = self.given(lambda: math.ceil(round(rule.sensitivity * self.sizes[0, 0], 6)), 1, bound=len(margins))
            short = await negative(found[0] - wanted)
            best = short ^ concatenate([self.engine.constant_bits(np.ones(1)), short[:-1]])
        elif rule == "f1":
            positives = self.given(lambda: self.sizes[0, 0], 1, bound=len(margins))
            best = await place_of_largest(await _ratios(found[0], found.sum(0) + positives))
        else:
            best = await place_of_largest(await _gaps(ranked))
        _, floors = await ranked.order.levels()
        chosen = (await where(best, floors)).sum().within(floors.bound, because="one bin is the best")
        opened = await self.engine.open(chosen, to=SERVER, what=THRESHOLD)
        return None if opened is None else float(self.task.predict(opened)[0])

    def _findings(self) -> Findings:
        found, (given, hits), (positives, negatives) = super()._findings(), self.found["decided"][:, 0], self.sizes[0]
        is_ordered = found.metrics["auc"] is not None
        further: Metrics = {
            "sensitivity": float(hits / positives) if positives else None,
            "specificity": float(1 - (given - hits) / negatives) if negatives else None,
            **{name: self.value(name) if is_ordered else None for name in ("pr_auc", "ks")},
            "brier": min(self.value("brier") / self.rows, 1),
            "calibration_error": self.value("calibration_error"),
        }
        metrics, spans = found.metrics | further, found.intervals | self._intervals(further)
        metrics["gini"] = None if (auc := metrics["auc"]) is None else round(2 * auc - 1, 3)
        if "auc" in spans:
            spans["gini"] = 2 * spans["auc"][0] - 1, 2 * spans["auc"][1] - 1
        if self.scope.rates:
            metrics |= {"flagged": float(given / self.rows), "observed": float(positives / self.rows)}
            metrics["predicted"] = self.value("predicted")
        return replace(found, metrics=metrics, intervals=spans)

    def _intervals(self, metrics: Metrics) -> dict[str, intervals.Interval]:
        if not self.scope.errors:
            return {}
        (positives, negatives), brier = self.sizes[0].clip(1), metrics["brier"] or 0
        ks, gap = metrics["ks"] or 0, metrics["calibration_error"] or 0
        # PR-AUC counts as a share of the positive rows (Boyd, Eng and Page, 2013).
        trials = {
            "sensitivity": positives,
            "specificity": negatives,
            "pr_auc": positives,
            "ks": min(positives, negatives),
        }
        variances = {
            "ks": (1 - ks * ks) / 4 * (1 / positives + 1 / negatives),
            "brier": (brier * self.value("brier spread")) ** 2,
            "calibration_error": (brier - gap * gap) / self.rows,
        }
        return {
            name: intervals.of_share(value, variances.get(name, 0), trials=trials.get(name, self.rows))
            for name, value in metrics.items()
            if value is not None
        }

    def _drawings(self) -> dict[str, Any]:
        (given, hits), (positives, negatives) = self.found["decided"][:, 0], self.sizes[0]
        matrix = np.array([[negatives - given + hits, given - hits], [positives - hits, hits]])
        curves: dict[str, Any] = {
            "confusion": matrix.astype(int).tolist(),
            "calibration": None,
            "operating_points": None,
            "deciles": None,
        }
        if not self.steps:
            return curves
        rows, found = self.found["rows"], self.found["positives"]
        observed: Floats = np.diff([0, *found[rows > 0], positives])[::-1]
        curves["calibration"] = [
            {"rows": size, "predicted": min(float(sums[0]) / size, 1), "observed": float(own) / size}
            for (size, sums), own in zip(self.found_steps(), observed, strict=True)
        ]
        thresholds = [*self.task.predict(self.found["thresholds"][rows > 0]).tolist(), 0]
        if set(_DECILES) <= set(self.ends):
            curves["deciles"] = self._deciles(curves["calibration"][::-1], thresholds, rows > 0)
        if self.has_both[0]:
            points = zip(thresholds, self.points(rows, found, 0), strict=True)
            curves["operating_points"] = [{"threshold": threshold, **point} for threshold, point in points]
        return curves

    def _deciles(self, steps: list[dict[str, float]], thresholds: list[float], kept: Mask) -> list[dict[str, float]]:
        """Join the steps within each tenth, from the highest scores down. Tied rows stay together."""
        tenths = np.searchsorted(_DECILES, [*np.array(self.ends)[kept], 1])
        rows, scores, positives = np.array([[own[key] for own in steps] for key in ("rows", "predicted", "observed")])
        return [
            {
                "above": thresholds[np.flatnonzero(own)[-1]],
                "rows": int(rows[own].sum()),
                "positives": round(rows[own] @ positives[own]),
                "predicted": float(rows[own] @ scores[own] / rows[own].sum()),
            }
            for own in (tenths == tenth for tenth in np.unique(tenths))
        ]


async def scores_of(margins: Shared, bits: int) -> Shared:
    return (await sigmoid_and_softplus(margins, bits, COARSE))[0]


async def _ratios(parts: Shared, wholes: Shared) -> Shared:
    inverses = await reciprocal(wholes, least=1, bits=20)
    return await product(parts, inverses, bits=20, within=1.01, because="a part is no more than its whole")


async def _gaps(ranked: Ranked) -> Shared:
    """Return the sensitivity plus the specificity, less 1, for a threshold under each bin."""
    reached = ranked.reached[0]
    return await rounded(reached[0] - reached[1], 18)
