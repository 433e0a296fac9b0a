"""The metrics of a quantity, a count or a cost. Each is a sum over the rows, beside one that the server has."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.numeric.comparisons import absolute, below, clamp, negative, rounded
from colonnade_common.numeric.exponential import exponential
from colonnade_common.numeric.grids import Digits
from colonnade_common.numeric.ordering import by_blocks
from colonnade_common.numeric.polynomials import FINE
from colonnade_common.numeric.products import number, square
from colonnade_common.numeric.room import product
from colonnade_common.shares.grid import BIT
from colonnade_common.shares.ring import ceil_log2, on_grid
from colonnade_common.shares.values import Shared, concatenate, stack
from colonnade_common.tasks import intervals
from colonnade_common.tasks.tally import SUMMED_BITS, Figures, Findings, Kind, Tally
from colonnade_common.tasks.task import Metrics, Task

if TYPE_CHECKING:
    from colonnade_common.tasks.rates import Rate  # noqa: F401

_ERROR_REACH, _ERROR_BITS = 2.0**10, 18
_MOST_LOSS = 2.0**22
_TERM_REACH, _LOG_REACH, _MARGIN_REACH, _TERM_BITS = 2.0**12, 8.3, 64, 24
_LABEL_REACH, _LOG_OF_ZERO = 2.0**8, -256.0
_LEAST_DEVIANCE = 2.0**-15  # of a row, over its terms, whose errors are a sixteenth of this


class _LossTally(Tally[Kind]):
    """A row that passes the arithmetic's reach is clamped, so then no metric is given."""

    def figures(self) -> Figures:
        sums = Digits(2.0 ** ceil_log2(self.scope.rows * _TERM_REACH), significant=8)
        return (
            {"clamped": (self.main.on(BIT), 1)}
            | self.sum_figures("loss", _MOST_LOSS, spreads=2)
            | self.step_figures(sums, 3)
        )

    @property
    @abstractmethod
    def _plain_losses(self) -> Floats:
        """Each row's loss, if every row got the one prediction that suits them best."""

    async def _open(self, margins: Shared, losses: Shared, beyond: Shared, columns: Shared) -> None:
        async def clamped() -> None:
            await self.open("clamped", await negative(-(await self.only(beyond)).sum()))

        async def loss() -> None:
            own = (await self.only(losses))[:, 0]
            await self.open_sum("loss", own, lambda: np.ones(len(own)), lambda: self._plain_losses)

        await self.engine.each([clamped(), loss(), *[self.open_steps(margins, columns) for _ in range(self.steps > 0)]])

    def _explained(self, loss: float) -> float | None:
        plain = float(self._plain_losses @ self.among)
        return 1 - loss / plain if plain > 0 else None

    def _found(self, metrics: Metrics, errors: dict[str, float], steps: list[dict[str, Any]]) -> Findings:
        """`errors` are relative: to the metric, or to what an R² or a D² leaves unexplained."""
        if self.value("clamped"):
            note = "The metrics are null, since a row's prediction is far beyond all of the training labels."
            return Findings(dict.fromkeys(metrics), curves={"by_prediction": None}, notes=[note])
        found = {}
        for name, error in errors.items():
            if error and (value := metrics[name]) is not None:
                is_explained = name in ("r2", "d2")
                found[name] = (
                    intervals.normal(value, (1 - value) * error, most=1)
                    if is_explained
                    else intervals.normal(value, value * error, least=0)
                )
        return Findings(metrics, found, {"by_prediction": steps or None})

    def _spreads(self, name: str, count: int) -> list[float]:
        spreads: list[float] = self.found.get(f"{name} spread", np.zeros(count)).tolist()
        return spreads


async def _outside(x: Shared, low: float, high: float) -> Shared:
    under = await below(x, [low, high])
    return await number(under[0] ^ ~under[1])


class ErrorTally(_LossTally[Task]):
    @cached_property
    def _coded(self) -> Floats:
        return self.task.coded(self.truth.labels, self.truth.coding) * self.among[:, None]

    @cached_property
    def _scale(self) -> float:
        """A power of two that brings even an extreme label within reach."""
        return 2.0 ** ceil_log2(max(float(np.abs(self._coded).max()) / _ERROR_REACH, 1))

    @property
    def _plain_losses(self) -> Floats:
        labels = self.truth.labels[:, 0]
        counted = labels[self.among]
        return np.square(labels - counted.mean()) if len(counted) and np.ptp(counted) else np.zeros(len(labels))

    async def _measure(self, margins: Shared) -> None:
        labels = self.given(lambda: self._coded / self._scale, *margins.shape, bits=_ERROR_BITS, bound=_ERROR_REACH)
        factor = self.given(lambda: 1 / self._scale, 1, bits=28)

        async def predict(rows: slice) -> Shared:
            near = await clamp(margins[rows], -_ERROR_REACH, _ERROR_REACH, bits=_ERROR_BITS + 2)
            return await product(near, factor, bits=_ERROR_BITS)

        predicted, beyond = await self.engine.together(
            by_blocks(predict, margins),
            by_blocks(lambda rows: _outside(margins[rows], -_ERROR_REACH, _ERROR_REACH), margins),
        )
        errors = predicted - labels

        async def squared(rows: slice) -> Shared:
            return await rounded(await square(errors[rows]), SUMMED_BITS)

        losses, sizes = await self.engine.together(
            by_blocks(squared, margins), by_blocks(lambda rows: absolute(errors[rows], _ERROR_BITS), margins)
        )
        await self._open(margins, losses, beyond, concatenate([predicted, labels, sizes], 1))

    def _findings(self) -> Findings:
        unit, centre = self.truth.coding.unit * self._scale, self.truth.coding.centre
        loss, (spread, relative) = self.value("loss") * unit * unit, self._spreads("loss", 2)
        steps = [
            {"rows": rows, "predicted": predicted + centre, "observed": observed + centre, "error": error}
            for rows, sums in self.found_steps()
            for predicted, observed, error in [(sums * unit / rows).tolist()]
        ]
        metrics = {"rmse": math.sqrt(loss / self.rows), "r2": self._explained(loss)}
        return self._found(metrics, {"rmse": spread / 2, "r2": relative}, steps)


class DevianceTally(_LossTally["Rate"]):
    """See `rates` for the two terms of a row's deviance. Here their unit suits the judged rows."""

    def figures(self) -> Figures:
        return super().figures() | self.sum_figures("expected", _TERM_REACH)

    @cached_property
    def _factors(self) -> Floats:
        """Rows × (a, b, the exposure, the amount)."""
        labels = self.truth.labels
        factors = self.task.factors(labels, math.exp(self.truth.coding.centre))
        return np.column_stack([factors, labels[:, ::-1]]) * self.among[:, None]

    @cached_property
    def _units(self) -> Floats:
        typical, most = self._factors.sum(0) / self.rows, self._factors.max(0) / _LABEL_REACH
        terms = max(typical[0], *most[:2])
        return np.array([terms, terms, *np.maximum(typical, most)[2:]]).clip(1e-300)

    @property
    def _weights(self) -> Floats:
        """Of the two terms."""
        first, second = self.task.exponents
        return on_grid([1 / (first or 1), -1 / (second or 1)], 16)

    def _least(self) -> Floats:
        """The weighted terms of a perfect prediction."""
        amounts, exposures = self.truth.labels.T
        ratios = np.where(amounts > 0, amounts / exposures / math.exp(self.truth.coding.centre), 1)
        term = (amounts > 0) * self.among * amounts ** self.task.exponents[0] / self._units[0]
        parts = [np.ones(len(ratios)) if exponent else np.log(ratios) for exponent in self.task.exponents]
        least: Floats = term * (self._weights @ parts)
        return least[:, None]

    @property
    def _plain_losses(self) -> Floats:
        labels = self.truth.labels
        if not (self.among.any() and np.ptp(self.task.outputs(labels[self.among]))):
            return np.zeros(len(labels))
        return self.task.deviances(labels, self.task.average(labels[self.among])[None]).clip(0)

    async def _measure(self, margins: Shared) -> None:
        def logarithms() -> Floats:
            with np.errstate(divide="ignore"):
                logs: Floats = np.log(self._factors / self._units)[:, :3].clip(_LOG_OF_ZERO)
                return logs

        rows, exponents = len(margins), [*self.task.exponents, 1]
        logs = self.given(logarithms, rows, 3, bits=_TERM_BITS, bound=-_LOG_OF_ZERO)
        factors = self.given(lambda: self._factors / self._units, rows, 4, bits=_TERM_BITS, bound=1.01 * _LABEL_REACH)
        least = self.given(lambda: self._least().clip(-(2.0**19), 2.0**19), rows, 1, bits=_TERM_BITS, bound=2.0**19)

        async def judge(part: slice) -> Shared:
            near = await clamp(margins[part], -_MARGIN_REACH, _MARGIN_REACH)
            powers = logs[part] + near.times(exponents, 24)
            (terms, _), straight, high, far = await self.engine.together(
                exponential(powers, most=_TERM_REACH, bits=_TERM_BITS, precision=FINE),
                product(factors[part, :2], near, bits=_TERM_BITS),
                _outside(powers, -math.inf, _LOG_REACH),
                _outside(margins[part], -_MARGIN_REACH, _MARGIN_REACH),
            )
            pair = stack([(terms if exponents[k] else straight)[:, k] for k in range(2)], 1)
            loss = await clamp(
                pair.times(self._weights, 16).sum(1, keepdims=True) - least[part], 0, _MOST_LOSS / 4, bits=_TERM_BITS
            )
            return concatenate([loss, terms[:, 2:], concatenate([high, far], 1).sum(1, keepdims=True)], 1)

        judged = await by_blocks(judge, margins)
        expected = judged[:, 1:2].within(1.01 * _TERM_REACH, because="the exponential is held to that")
        beyond = judged[:, 2:].within(4, because="it counts four tests")
        await self.engine.together(
            self._open(margins, judged[:, :1], beyond, concatenate([expected, factors[:, 2:]], 1)),
            self.open_sum("expected", expected[:, 0], lambda: self._factors[:, 3]),
        )

    def _findings(self) -> Findings:
        terms, _, exposure, amount = self._units.tolist()
        loss, mean = 2 * terms * self.value("loss"), exposure * math.exp(self.truth.coding.centre)
        is_measurable, expected = self.value("loss") >= _LEAST_DEVIANCE * self.rows, self.value("expected") * mean
        metrics = {
            "deviance": loss / self.rows if is_measurable else None,
            "d2": self._explained(loss),
            "actual_to_expected": float(self._factors[:, 3].sum()) / expected if expected else None,
        }
        steps = [
            {"rows": rows, "predicted": predicted / exposed, "observed": observed / exposed}
            for rows, sums in self.found_steps()
            for predicted, exposed, observed in [(sums * [mean, exposure, amount]).tolist()]
            if exposed
        ]
        errors = dict(zip(metrics, [*self._spreads("loss", 2), *self._spreads("expected", 1)], strict=True))
        # Rounding alone would then decide D².
        if self._plain_losses @ self.among < 64 * _LEAST_DEVIANCE * 2 * terms * self.rows and not is_measurable:
            metrics["d2"] = None
        found = self._found(metrics, errors, steps)
        found.notes.extend(
            ["The deviance is null, since the predictions are too close to the labels to measure it."]
            * (not is_measurable and not found.notes)
        )
        return found
