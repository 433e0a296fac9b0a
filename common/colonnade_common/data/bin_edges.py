"""Where the `bin` step cut a party's columns, in its table's own units. They are for their owner alone."""

import math

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.steps.projections import Projection
from colonnade_common.data.steps.ranks import Indicators, Ranks
from colonnade_common.data.tables import Cleaner

Edge = float | str | None  # a number, a date, or none at an open end


def bin_edges(preparation: Preparation | None) -> dict[str, dict[str, Edge]]:
    """Return, by the name of each output that is a bin, the edges that its values are `above` and `up_to`."""
    if not (preparation and preparation.steps and any(isinstance(own, Indicators) for own in preparation.steps.stages)):
        return {}
    outputs = range(len(preparation.names)) if preparation.selected is None else preparation.selected.tolist()
    found = {name: _edges(preparation, output) for name, output in zip(preparation.names, outputs, strict=True)}
    return {name: dict(zip(("above", "up_to"), edges, strict=True)) for name, edges in found.items() if edges}


def _edges(preparation: Preparation, output: int) -> list[Edge]:
    """Follow an output back through the steps. A bin of a projection's output is in that output's units."""
    assert preparation.steps is not None
    cleaner, edges = preparation.cleaner, np.full(2, np.nan)
    for stage in reversed(preparation.steps.stages):
        if isinstance(stage, Projection):
            return [edge if math.isfinite(edge) else None for edge in edges.tolist()] if _has_edges(edges) else []
        if isinstance(stage, Indicators):
            edges, output = np.array([stage.lows[output], stage.highs[output]]), stage.sources[output]
        elif isinstance(stage, Ranks):
            edges = np.where(np.isfinite(edges), np.interp(edges, stage.ranks[output], stage.knots[output]), edges)
        else:
            output = stage.kept[output]
    if not _has_edges(edges) or cleaner.sources[output] in cleaner.categories:
        return []
    return [_unscaled(cleaner, output, edge) if math.isfinite(edge) else None for edge in edges]


def _has_edges(edges: Floats) -> bool:
    return bool(np.isfinite(edges).any())


def _unscaled(cleaner: Cleaner, output: int, edge: float) -> Edge:
    """Standardising has blurred the last digits, so they are left out."""
    value, size = cleaner.unscale(output, edge), cleaner.deviation[output] + abs(cleaner.mean[output])
    value = round(value, np.finfo(cleaner.dtype).precision - 1 - math.ceil(math.log10(size)))
    if cleaner.columns[cleaner.sources[output]] == "date":
        return str(np.datetime64(round(value * 86_400), "s")).replace("T", " ")
    return float(f"{value:z.12g}")
