"""A linear model's effects: the forest plot, the tests of its terms, and the table for spreadsheets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from colonnade.report import wording
from colonnade.report.charts import ticks
from colonnade_common.tasks import task_named

_MOST_EFFECTS, _MOST_PLACES = 200, 4
_REACH = 6.9  # of a log ratio in the plot: a thousandfold, nearly
_RATIO_TICKS = (1, 1.25, 1.5, 2, 3, 4, 6, 8), (1, 2, 5), (1,)  # in each decade; the first that are few enough
_FIGURES = "estimate", "std_error", "low", "high", "p", "ratio", "ratio_low", "ratio_high"

Results = Mapping[str, Mapping[str, Any]]  # for each party, the model's entry in its summary


@dataclass(frozen=True)
class Row:
    name: str
    remark: str
    figures: tuple[str, ...] = ()  # the estimate, then its interval
    places: tuple[float, ...] = ()  # of those, in percent of the plot's width
    p: float = 1
    missing: str = ""


@dataclass(frozen=True)
class Forest:
    measure: str
    ratios: bool
    null: float
    ticks: list[tuple[float, str]]
    rows: list[Row]
    tests: dict[str, dict[str, Any]]  # of the terms that have a joint test, or one of proportional hazards


def gathered(results: Results, key: str) -> dict[tuple[str, str], Any]:
    """Return entries by name and party. Where the server has named the terms, it lists the published ones again."""
    named = {(name, party): value for party, own in results.items() for name, value in (own.get(key) or {}).items()}
    again = {name: party for name, party in named if f"{party}." in name and (name, next(iter(results))) in named}
    return {(name, again.get(name, party) * (len(results) > 1)): value for (name, party), value in named.items()}


def forest(task: str, results: Results) -> Forest | None:
    effects = dict(list(gathered(results, "effects").items())[:_MOST_EFFECTS])
    if not (known := [effect for effect in effects.values() if effect]):
        return None
    ratios = all(effect.get("ratio") is not None for effect in known)

    def ends(effect: Mapping[str, float]) -> Any:
        values = np.array([effect["estimate"], effect["low"], effect["high"]])
        # Effects on a quantity each have a unit of their own.
        return values.clip(-_REACH, _REACH) if ratios else values / (effect["std_error"] or 1)

    every = np.append([ends(effect) for effect in known], 0)
    marks = _ratio_ticks(every.min(), every.max()) if ratios else ticks(every.min(), every.max())
    at = np.log(marks) if ratios else np.array(marks)

    def placed(values: Any) -> Any:
        return np.interp(values, at[[0, -1]], (4, 96)).round(1).tolist()

    # All ratios have the places that the narrowest interval needs.
    common = (
        min(max(2, *(_places(own["ratio_high"] - own["ratio_low"]) - 1 for own in known)), _MOST_PLACES)
        if ratios
        else 0
    )

    def row(name: str, party: str, effect: Mapping[str, Any] | None) -> Row:
        if not effect:
            return Row(name, party)
        remark = " · ".join(filter(None, [effect.get("reference") and f"against {effect['reference']}", party]))
        keys = ("ratio", "ratio_low", "ratio_high") if ratios else ("estimate", "low", "high")
        places = common or _places(effect["high"] - effect["low"])
        figures = tuple(wording.fixed(effect[key], places) for key in keys)
        lacking = "" if "missing" not in effect else "few" if effect["missing"] is None else f"{effect['missing']:,}"
        return Row(name, remark, figures, tuple(placed(ends(effect))), effect["p"], lacking)

    tests = {
        name if f"{party}." in name or not party else f"{name} ({party})": own
        for (name, party), own in gathered(results, "terms").items()
        if own["df"] > 1 or "proportional_hazards" in own
    }
    labels = list(zip(placed(at), map(wording.tick, marks), strict=True))
    rows = [row(*key, effect) for key, effect in effects.items()]
    return Forest(task_named(task).effect, ratios, placed(0), labels, rows, tests)


def _places(width: float) -> int:
    """Return the decimal places that give an interval's width two digits."""
    return min(max(1 - math.floor(math.log10(min(max(width, 1e-20), 1e20))), 0), 12)


def _ratio_ticks(low: float, high: float) -> list[float]:
    """Return round ratios that enclose these logarithms, and 1 among them."""
    least, most = math.exp(low), math.exp(high)
    if most / least < 2:
        return ticks(least, most)
    for steps in _RATIO_TICKS:
        every = np.array([step * 10.0**power for power in range(-3, 4) for step in steps])
        kept = every[np.searchsorted(every, least, "right") - 1 : np.searchsorted(every, most) + 1]
        if len(kept) <= 7:
            break
    return [float(f"{tick:.3g}") for tick in kept]


def as_frame(results: Results) -> pl.DataFrame | None:
    """One row for each effect, with blanks where it is withheld."""
    if not any((effects := gathered(results, "effects")).values()):
        return None
    terms, rows = gathered(results, "terms"), []
    for (name, party), found in effects.items():
        own = found or {}
        term = terms.get((own.get("term", name), party)) or {}
        drift = (term.get("proportional_hazards") or {}).get("p")
        figures = *(own.get(key) for key in (*_FIGURES, "missing")), term.get("df"), term.get("p"), drift
        rows.append([party, own.get("term"), name, own.get("reference"), *figures])
    schema: dict[str, Any] = dict.fromkeys(["party", "term", "effect", "reference"], pl.String)
    schema |= dict.fromkeys(_FIGURES, pl.Float64) | dict.fromkeys(["missing", "term_df"], pl.Int64)
    return pl.DataFrame(rows, schema | dict.fromkeys(["term_p", "proportional_hazards_p"], pl.Float64), orient="row")
