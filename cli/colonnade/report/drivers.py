"""What drives a model: a forest plot of its effects, or else its columns' importances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from colonnade_common.tasks import task_named

_MOST_BARS, _MOST_EFFECTS = 20, 200
_REACH = 5.0  # of a log ratio in the plot


@dataclass(frozen=True)
class Row:
    name: str
    remark: str
    figures: tuple[float, ...] = ()  # the estimate, then its interval
    places: tuple[float, ...] = ()  # of those, in percent of the plot's width
    p: float = 1


@dataclass(frozen=True)
class Forest:
    measure: str
    ratios: bool
    null: float
    rows: list[Row]


@dataclass(frozen=True)
class Drivers:
    forest: Forest | None
    importances: dict[str, dict[str, float]]  # by title, then by column


def drivers(task: str, results: Mapping[str, Mapping[str, Any]]) -> Drivers:
    """`results` has, for each party, the model's entry in its summary."""

    def gathered(key: str) -> dict[tuple[str, str], Any]:
        parties = {party if len(results) > 1 else "": own.get(key) or {} for party, own in results.items()}
        return {(name, party): value for party, own in parties.items() for name, value in own.items()}

    forest = _forest(task, gathered("effects"))
    importances = {
        "Gain by party": {(party, ""): gain for own in results.values() for party, gain in own.get("gain", {}).items()},
        "Gain by column": gathered("column_gain"),
        "Coefficient, per deviation of the column": {} if forest else gathered("coefficients"),
    }
    return Drivers(forest, {title: bars for title, amounts in importances.items() if (bars := _largest(amounts))})


def _largest(amounts: Mapping[tuple[str, str], Any]) -> dict[str, float]:
    """A column with a figure for each output shows its largest."""
    single = {
        f"{name} ({party})" if party else name: max(np.atleast_1d(value).tolist(), key=abs)
        for (name, party), value in amounts.items()
        if value
    }
    return dict(sorted(single.items(), key=lambda entry: -abs(entry[1]))[:_MOST_BARS])


def _forest(task: str, effects: Mapping[tuple[str, str], Any]) -> Forest | None:
    if not (known := [effect for effect in effects.values() if effect]):
        return None
    ratios = all(effect.get("ratio") is not None for effect in known)

    def ends(effect: Mapping[str, float]) -> Any:
        values = np.array([effect["estimate"], effect["low"], effect["high"]])
        # Effects on a quantity each have a unit of their own.
        return values.clip(-_REACH, _REACH) if ratios else values / (effect["std_error"] or 1)

    every = np.append([ends(effect) for effect in known], 0)
    span = every.min() - 1e-9, every.max() + 1e-9

    def row(name: str, party: str, effect: Mapping[str, Any] | None) -> Row:
        if not effect:
            return Row(name, party)
        remark = " · ".join(filter(None, [effect.get("reference") and f"against {effect['reference']}", party]))
        keys = ("ratio", "ratio_low", "ratio_high") if ratios else ("estimate", "low", "high")
        places = np.interp(ends(effect), span, (3, 97)).round(1).tolist()
        return Row(name, remark, tuple(effect[key] for key in keys), tuple(places), effect["p"])

    rows = [row(*key, effect) for key, effect in list(effects.items())[:_MOST_EFFECTS]]
    return Forest(task_named(task).effect, ratios, round(float(np.interp(0, span, (3, 97))), 1), rows)
