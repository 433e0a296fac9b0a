"""What drives a model: a forest plot of its effects, or else its columns' importances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from colonnade.report import effects
from colonnade.report.effects import Forest, Results, gathered

_MOST_BARS = 20


@dataclass(frozen=True)
class Drivers:
    forest: Forest | None
    importances: dict[str, dict[str, float]]  # by title, then by column


def drivers(task: str, results: Results) -> Drivers:
    forest = effects.forest(task, results)
    importances = {
        "Gain by party": {(party, ""): gain for own in results.values() for party, gain in own.get("gain", {}).items()},
        "Gain by column": gathered(results, "column_gain"),
        "Coefficient, per deviation of the column": {} if forest else gathered(results, "coefficients"),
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
