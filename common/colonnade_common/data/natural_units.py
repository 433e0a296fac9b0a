"""From the coefficients of a party's prepared columns to effects in its table's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from colonnade_common.data.contrast import NOTHING, Contrast
from colonnade_common.data.features import Features
from colonnade_common.data.steps.chain import Stage
from colonnade_common.data.steps.projections import Projection
from colonnade_common.data.steps.ranks import Indicators, Ranks
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.errors import ConfigError


@dataclass(frozen=True)
class _Output:
    column: str  # of the table
    weight: float  # what turns its coefficient into an effect
    bins: tuple[str, ...] = ()  # if it is one of a column's bins, them all


def contrasts_of(features: Features, references: Mapping[str, str], marks: Sequence[str] = ()) -> list[Contrast]:
    """`marks` are further columns of 0 and 1. After a projection or an encoder, effects are of its outputs."""
    preparation, names = features.preparation, features.names
    found = [
        Contrast(name, {place: 1.0}, term=name * (place >= len(names))) for place, name in enumerate([*names, *marks])
    ]
    stages = preparation.steps.stages if preparation and preparation.steps else []
    if not preparation or features.coder or any(isinstance(stage, Projection) for stage in stages):
        return found
    cleaner, design = preparation.cleaner, preparation.design
    references = design.references if design else references
    for column, level in references.items():
        if level not in (levels := cleaner.categories.get(column, [])):
            has = f"has {quote_some(levels)}" if levels else "is no column of categories"
            raise ConfigError(f"reference names {quote(level)} in {quote(column)}, which {has} in the training rows.")
    outputs = [
        _Output(*pair)
        for pair in zip(cleaner.sources, 1 / np.where(cleaner.deviation, cleaner.deviation, 1), strict=True)
    ]
    for stage in stages:
        outputs = _after(stage, outputs)
    if preparation.selected is not None:
        outputs = [outputs[index] for index in preparation.selected]
    by_column: dict[_Output, dict[str, Contrast]] = {}
    for place, (name, output) in enumerate(zip(names, outputs, strict=True)):
        by_column.setdefault(replace(output, weight=0), {})[name] = Contrast(name, {place: output.weight})
    own: list[Contrast] = []
    for output, plain in by_column.items():
        column, categories = output.column, cleaner.categories.get(output.column, [])
        if output.bins and not categories:
            effects = _against_reference(f"{column}#", list(output.bins), plain, None)
        elif output.bins:
            effects = list(plain.values())
        else:
            effects = _against_reference(f"{column}=", categories, plain, references.get(column))
        term = design.term_of[column] if design else column
        own += [replace(effect, term=term) for effect in effects if not (design and term == NOTHING)]
    return [*own, *found[len(names) :]]


def _after(stage: Stage, inputs: list[_Output]) -> list[_Output]:
    if isinstance(stage, Ranks):
        # Between two values the rank is linear, so such a column keeps its unit.
        return [
            replace(own, weight=own.weight * float(np.ptp(ranks) / np.ptp(knots)) if len(knots) == 2 else 1)
            for own, knots, ranks in zip(inputs, stage.knots, stage.ranks, strict=True)
        ]
    if isinstance(stage, Indicators):
        bins: dict[int, list[str]] = {}
        for source, name in zip(stage.sources, stage.names([""] * len(inputs)), strict=True):
            bins.setdefault(source, []).extend([name[1:]] * bool(name))
        return [
            _Output(inputs[source].column, 1 / deviation, tuple(bins[source]))
            for source, deviation in zip(stage.sources, stage.deviations, strict=True)
        ]
    return [inputs[index] for index in stage.apply(np.arange(len(inputs), dtype=float)[None]).ravel().astype(int)]


def _against_reference(
    prefix: str, levels: list[str], plain: dict[str, Contrast], chosen: str | None
) -> list[Contrast]:
    """A level without an indicator has a coefficient of 0. Several such, as after selection, are one reference."""
    weights = {level: plain[name].weights if (name := f"{prefix}{level}") in plain else {} for level in levels}
    if not levels:
        return list(plain.values())
    base = [level for level in levels if not weights[level]] or levels[:1]
    base = [chosen] if chosen and chosen not in base else base
    # A level that lost its indicator may be one person's, and effects can be published.
    named = len(base) == 1 and (weights[base[0]] or len(levels) == 2 or base[0] == chosen)
    negated = {place: -weight for place, weight in weights[base[0]].items()}
    return [
        Contrast(f"{prefix}{level}", weights[level] | negated, base[0] if named else "the other levels")
        for level in levels
        if level not in base and (weights[level] or len(plain) >= len(levels) - 1)
    ]
