"""Figures and settings as people read them, in reports and at the console."""

import json
import math
from collections.abc import Mapping
from typing import Any

from colonnade_common.jobs.wording import printable as printable

METRICS = {
    "auc": "AUC",
    "gini": "Gini",
    "pr_auc": "PR-AUC",
    "accuracy": "Accuracy",
    "f1": "F1",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ks": "KS",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
    "r2": "R²",
    "rmse": "RMSE",
    "c_index": "C-index",
    "d2": "D²",
    "deviance": "Deviance",
    "actual_to_expected": "Actual to expected",
}
MAIN_METRICS = (
    "auc",
    "pr_auc",
    "accuracy",
    "f1",
    "sensitivity",
    "r2",
    "rmse",
    "c_index",
    "d2",
    "deviance",
    "actual_to_expected",
)
LOSSES = "rmse", "deviance"  # of these, less is better
ABSENT = "–"


def score(value: float | None) -> str:
    if value is None:
        return ABSENT
    text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2e}" if 0 < value < 5e-4 else f"{value:z.3f}"
    return text.replace("-", "−")


def figure(value: float) -> str:
    """Write a quantity of any size. A ratio near 1 keeps two digits of its distance from 1."""
    digits = min(6, max(3, 2 - math.floor(math.log10(abs(value - 1) or 1))))
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z#.{digits}g}"
    return text.replace("-", "−")


def fixed(value: float, places: int) -> str:
    return (f"{value:z,.{places}f}" if abs(value) < 1e9 else f"{value:.2e}").replace("-", "−")


def edge(value: float | str | None) -> str:
    """Write the edge of a bin: a number, a date, or nothing at an open end."""
    return value or "" if value is None or isinstance(value, str) else f"{value:,.8g}".replace("-", "−")


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def change(value: float) -> str:
    return f"{value:+z.3f}".replace("-", "−")


def tick(value: float) -> str:
    for suffix, unit, least in (("T", 1e12, 1e12), ("G", 1e9, 1e9), ("M", 1e6, 1e6), ("k", 1e3, 1e4)):
        if abs(value) >= least:
            return f"{value / unit:.4g}{suffix}".replace("-", "−")
    return f"{value:z.5g}".replace("-", "−")


def size(count: int | None) -> str:
    if count is None:
        return ABSENT
    for name, unit in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= 0.9995 * unit:
            return f"{count / unit:,.{2 if count < 10 * unit else 1 if count < 100 * unit else 0}f} {name}"
    return f"{count} B"


def duration(seconds: float) -> str:
    if seconds >= 600:
        return f"{seconds / 60:,.0f} min"
    return f"{seconds:.{2 if seconds < 10 else 1}f} s"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def setting(value: object) -> str:
    """Write a value as it would stand in the config file."""
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{key} = {setting(item)}' for key, item in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(setting, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under the dotted keys that `--set` takes."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
