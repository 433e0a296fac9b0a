"""Counts and costs, with a log link. A label's variance is in step with a power p of its mean (Tweedie's family).

The labels are the amount y and the exposure e. With r the table's own rate and η the model's margin, the mean is
μ = e r exp(η), and half the deviance is, but for a constant,

    a exp((2 − p) η) / (2 − p) − b exp((1 − p) η) / (1 − p),     a = (e r)^(2 − p),  b = y (e r)^(1 − p).

A term whose exponent is 0 is a η, or b η. So the coded labels are log a, log b and that term's factor, and a model
never meets the exposure.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from colonnade_common.arrays import Array, Floats
from colonnade_common.numeric.comparisons import clamp, rounded, shortened
from colonnade_common.numeric.exponential import exponential
from colonnade_common.numeric.polynomials import FINE, Precision
from colonnade_common.numeric.products import multiply
from colonnade_common.shares.ring import WIDE, ceil_log2
from colonnade_common.shares.values import Shared, stack
from colonnade_common.tasks.amount_tally import DevianceTally
from colonnade_common.tasks.tally import Scope, Tally
from colonnade_common.tasks.task import Coding, Outcome, Room, Task, Threshold, numbers, weighted_mean

LEAST_POWER, MOST_POWER = 1.01, 1.99
_MARGIN_REACH, _MARGIN_BITS, _EXPONENT_BITS = 64, 20, 20
_LABEL_REACH, _LOG_OF_ZERO = 2.0**12, -256.0  # no margin lifts that into the exponential's range
_RESIDUAL_REACH = 2.0**14  # one cost among a million can be that far out, and decide the dispersion


@dataclass(frozen=True)
class Rate(Task):
    """Scores are rates: the mean for an exposure of 1."""

    effect = "Rate ratio"
    labels_are = "numbers"
    measured = "exposure"
    dispersed = True
    boosted_curvature: ClassVar[float] = 1.01
    damping: ClassVar[int] = 0  # XGBoost's curvature is about 2 to this power times the true one

    @property
    def power(self) -> float:
        raise NotImplementedError

    @property
    def canonical(self) -> bool:
        return self.power == 1

    @property
    def exponents(self) -> tuple[float, float]:
        return 2 - self.power, 1 - self.power

    def fault(self, values: Floats) -> str | None:
        if values.min() < 0:
            return f"has {values.min():g}, and a {self.name} task takes no negative number"
        return None if values.any() else "is 0 in every usable row, so there is nothing to learn"

    def outputs(self, labels: Floats) -> Floats:
        return labels[:, :1] / labels[:, 1:]

    def average(self, labels: Floats) -> Floats:
        amounts, exposures = labels.T
        first, second = self.exponents
        return np.array([amounts @ exposures**second / (exposures**first).sum()])

    def factors(self, labels: Floats, rate: float) -> Floats:
        """Return a and b."""
        factors: Floats = (labels[:, 1:] * rate) ** self.exponents
        factors[:, 1] *= labels[:, 0]
        return factors

    def coding(self, train: Floats, table: Floats, room: Room) -> Coding:
        overall = float(self.average(table)[0])
        rate = float(self.average(train)[0]) or overall
        if room.curvature is None:
            typical, steepest = self.factors(train, rate)[:, 0].mean(), self.factors(train, rate).max()
            return Coding(math.log(rate), loss_unit=2 * float(max(typical, 2 * steepest / room.gradient)))
        # A fitted mean lies between the table's own and the label.
        factors = self.factors(table, overall)
        curviest = max(factors[:, 0].max(), table[:, 0].max() ** self.exponents[0]) * 2**self.damping
        power = 1 + ceil_log2(max(curviest / room.curvature, factors.max() / room.gradient))
        return Coding(math.log(rate), loss_unit=2.0 ** (power + 1), loss_power=min(max(power, 0), 60))

    def coded(self, labels: Floats, coding: Coding) -> Floats:
        factors = self.factors(labels, math.exp(coding.centre)) * 2 / coding.loss_unit
        with np.errstate(divide="ignore"):
            logarithms = np.log(factors).clip(_LOG_OF_ZERO)
        return np.column_stack([logarithms, factors @ np.equal(self.exponents, 0)]).clip(max=_LABEL_REACH)

    def least_losses(self, labels: Floats, coding: Coding) -> Floats:
        flat = np.zeros((len(labels), 1))
        deviances = self.deviances(labels, flat + math.exp(coding.centre))[:, None]
        least: Floats = coding.loss_unit * self.losses(flat, self.coded(labels, coding)) - deviances
        return least

    def prior(self, coded: Floats, weights: Floats | None = None) -> Floats:
        first, second = weighted_mean(np.exp(coded[:, :2]), weights)
        return np.full(1, min(max(math.log(second / first), -8), 8))

    def predict(self, margins: Floats) -> Floats:
        rates: Floats = np.exp(margins.clip(max=700))
        return rates

    def margins(self, scores: Floats) -> Floats:
        logarithms: Floats = np.log(scores.clip(1e-300))
        return logarithms

    def _terms(self, margins: Floats, coded: Floats) -> Floats:
        terms: Floats = np.exp(coded[:, :2] + margins.clip(-_MARGIN_REACH, _MARGIN_REACH) * self.exponents)
        return terms

    def errors(self, margins: Floats, coded: Floats) -> Floats:
        terms = self._terms(margins, coded)
        return terms[:, :1] - terms[:, 1:]

    def losses(self, margins: Floats, coded: Floats) -> Floats:
        first, second = (
            term / exponent if exponent else term * margins[:, 0]
            for term, exponent in zip(self._terms(margins, coded).T, self.exponents, strict=True)
        )
        losses: Floats = (first - second)[:, None]
        return losses

    def deviances(self, labels: Floats, rates: Floats) -> Floats:
        amounts, means = labels[:, 0], labels[:, 1] * rates[:, 0]
        present = np.where(amounts > 0, amounts, 1)

        def integral(exponent: float) -> Floats:
            """Of t^(exponent − 1), from the mean to the label."""
            if not exponent:
                return np.log(present / means)
            return ((amounts if exponent > 0 else present) ** exponent - means**exponent) / exponent

        first, second = map(integral, self.exponents)
        deviances: Floats = 2 * (amounts * second - first)
        return deviances

    def label_columns(self, labels: Floats, classes: Sequence[str]) -> dict[str, Array]:
        return {"label": labels[:, 0], "label_exposure": labels[:, 1]}

    def score_columns(
        self, scores: Floats, classes: Sequence[str], threshold: Threshold, measured: Floats | None
    ) -> dict[str, Array]:
        return {"prediction": scores[:, 0] * (1 if measured is None else measured), "score": scores[:, 0]}

    def read_columns(self, columns: Mapping[str, Sequence[str]], classes: Sequence[str]) -> tuple[Floats, Floats]:
        return numbers(columns, "label", "label_exposure"), numbers(columns, "score")

    def coded_width(self, outputs: int) -> int:
        return 3

    def label_bound(self, rows: int, outputs: int, epsilon: float | None) -> float:
        return _LABEL_REACH

    def steepest(self, room: Room) -> float:
        return 1.02 * room.gradient

    async def judge(self, margins: Shared, labels: Shared, *, bits: int, precision: Precision, room: Room) -> Outcome:
        """A term beyond the `room` goes on as a straight line, so the loss stays convex. `predicted` has both terms."""
        margins = await _held(margins)

        async def term(place: int, exponent: float) -> tuple[Shared, Shared]:
            if not exponent:
                factor = await clamp(labels[:, 2:], 0, room.gradient)
                return factor, await rounded(await multiply(factor, margins), bits)
            power = labels[:, [place]] + margins.times(exponent, _EXPONENT_BITS)
            value, integral = await exponential(power, most=room.gradient, bits=bits, precision=precision)
            return value, await rounded((await shortened(integral, 40)).times(1 / exponent, 14), bits)

        (first, gained), (second, lost) = await margins.engine.each(map(term, range(2), self.exponents))
        errors = (first - second).within(1.02 * room.gradient, because="neither term is negative")
        return Outcome(stack([first[:, 0], second[:, 0]], 1), errors, gained - lost)

    async def curvature(self, predicted: Shared, bits: int) -> Shared:
        return await rounded(predicted[:, :1], bits)

    async def observed_curvature(self, predicted: Shared, bits: int) -> Shared:
        terms = predicted.times(np.abs(self.exponents), 16).sum(1, keepdims=True)
        return await rounded(terms.within(1.001 * predicted.bound, because="the two factors add up to 1"), bits)

    async def derivatives(self, outcome: Outcome, bits: int) -> Sequence[Shared]:
        """The curvature is the observed one."""
        observed = outcome.predicted.times(np.abs(self.exponents), 8).sum(1, keepdims=True).scaled(self.damping)
        found = await observed.engine.together(
            clamp(outcome.errors, -1, 1, bits=bits), clamp(observed, 0, 1, bits=bits)
        )
        return [value.narrowed() for value in found]

    async def residuals(self, margins: Shared, labels: Shared) -> Shared:
        """A residual is √a exp((2 − p) η / 2) − b / √a exp(−p η / 2)."""
        half = labels[:, 0].scaled(-1)
        slopes = np.array([2 - self.power, -self.power]) / 2
        powers = stack([half, labels[:, 1] - half], 1) + (await _held(margins)).times(slopes, _EXPONENT_BITS)
        terms, _ = await exponential(powers, most=_RESIDUAL_REACH, bits=20, precision=FINE)
        return terms[:, :1] - terms[:, 1:]

    def tally(self, scope: Scope) -> Tally["Rate"]:
        return DevianceTally(self, scope)


@dataclass(frozen=True)
class Poisson(Rate):
    name = "poisson"
    words = "Predicts a count, by a Poisson model."
    method = "A quasi-Poisson regression"
    power = 1
    damping = 1
    has_likelihood = True

    def likelihood(self, labels: Floats, coding: Coding) -> tuple[float, Floats]:
        """It is that of a perfect prediction, less half of the deviance."""
        from scipy.special import gammaln, xlogy

        counts = labels[:, 0]
        perfect = xlogy(counts, counts) - counts - gammaln(counts + 1)
        return coding.loss_unit / 2, perfect + self.least_losses(labels, coding)[:, 0] / 2


@dataclass(frozen=True)
class Gamma(Rate):
    name = "gamma"
    words = "Predicts a positive amount, by a gamma model."
    method = "A gamma regression with a log link"
    power = 2
    may_separate = False

    def fault(self, values: Floats) -> str | None:
        if values.min() == 0:
            return 'has 0, and a gamma task takes only positive numbers. With zeros, the task is "tweedie"'
        return super().fault(values)


@dataclass(frozen=True)
class Tweedie(Rate):
    tweedie_power: float = 1.5

    name = "tweedie"
    words = "Predicts an amount that is often zero, by a Tweedie model."
    method = "A Tweedie regression with a log link"

    def __post_init__(self) -> None:
        if not LEAST_POWER <= self.tweedie_power <= MOST_POWER:
            raise ValueError(f"The power must lie from {LEAST_POWER} to {MOST_POWER}.")

    @property
    def power(self) -> float:
        return self.tweedie_power


async def _held(margins: Shared) -> Shared:
    held = await clamp(margins, -_MARGIN_REACH, _MARGIN_REACH, bits=min(margins.bits, _MARGIN_BITS))
    return await rounded(held, held.bits, WIDE)
