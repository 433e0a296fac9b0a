"""From the coefficients of a party's prepared columns to effects in its table's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from colonnade_common.data.features import Features
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.errors import ConfigError


@dataclass(frozen=True)
class Contrast:
    """An effect is a weighted sum of coefficients. A category's is against its column's `reference`."""

    name: str
    weights: dict[int, float]
    reference: str | None = None


def contrasts_of(features: Features, references: Mapping[str, str], marks: Sequence[str] = ()) -> list[Contrast]:
    """`marks` are further columns of 0 and 1. After a step that changes values, effects are of that step's outputs."""
    preparation, names = features.preparation, features.names
    found = [Contrast(name, {place: 1.0}) for place, name in enumerate([*names, *marks])]
    if not preparation or features.coder or (preparation.steps and not preparation.steps.only_filters):
        return found
    cleaner, outputs = (
        preparation.cleaner,
        np.arange(len(names)) if preparation.selected is None else preparation.selected,
    )
    outputs = preparation.steps.inputs_behind(outputs) if preparation.steps else outputs
    for column, level in references.items():
        if level not in (levels := cleaner.categories.get(column, [])):
            has = f"has {quote_some(levels)}" if levels else "is no column of categories"
            raise ConfigError(f"reference names {quote(level)} in {quote(column)}, which {has} in the training rows.")
    by_column: dict[str, dict[str, Contrast]] = {}
    for place, (name, output) in enumerate(zip(names, outputs, strict=True)):
        by_column.setdefault(cleaner.sources[output], {})[name] = Contrast(
            name, {place: 1 / (cleaner.deviation[output] or 1)}
        )
    own = [
        effect
        for column, plain in by_column.items()
        for effect in _against_reference(column, cleaner.categories.get(column, []), plain, references.get(column))
    ]
    return [*own, *found[len(names) :]]


def _against_reference(
    column: str, levels: list[str], plain: dict[str, Contrast], chosen: str | None
) -> list[Contrast]:
    """A level without an indicator has a coefficient of 0. Several such, as after selection, are one reference."""
    weights = {level: plain[name].weights if (name := f"{column}={level}") in plain else {} for level in levels}
    if not levels:
        return list(plain.values())
    base = [level for level in levels if not weights[level]] or levels[:1]
    base = [chosen] if chosen and chosen not in base else base
    negated = {place: -weight for place, weight in weights[base[0]].items()}
    return [
        Contrast(f"{column}={level}", weights[level] | negated, ", ".join(base))
        for level in levels
        if level not in base and (weights[level] or len(plain) >= len(levels) - 1)
    ]
