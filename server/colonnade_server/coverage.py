"""How much of the server's table the clients hold, and how those rows differ from the rest. Nothing here is sent."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.tables.cells import count, quote
from colonnade_common.federation.schema import Federation
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_server.labels.table import LabelledTable
from colonnade_server.stages.align import Cohort

log = logging.getLogger(__name__)

_LEAST_ROWS = 10  # on each side. The report is passed on, and a mean of fewer says too much about them.
_MOST_LINES = 50
_PLAIN_DIFFERENCE, _PLAIN_SHARE, _CHANCE = 0.2, 0.05, 0.01

Statistic = Literal["mean", "date", "share", "missing"]


@dataclass(frozen=True)
class Difference:
    column: str
    level: str | None
    statistic: Statistic  # a date is in milliseconds since 1970
    is_label: bool
    matched: float
    unmatched: float
    standardised: float | None  # none, if each side has one value of its own
    z: float  # the gap, in standard errors

    @property
    def size(self) -> float:
        return math.inf if self.standardised is None else abs(self.standardised)


def coverage(config: Federation, labelled: LabelledTable, cohort: Cohort) -> tuple[dict[str, Any], list[str]]:
    """Return the summary's entry "coverage", and a note if the cohort is plainly biased."""
    inside = np.isin(labelled.rows, cohort.rows)
    comparisons = [] if inside.all() else [_compare(config, labelled, None, labelled.rows, inside)]
    optional = [name for name in config.optional_clients if not cohort.supplied[name].all()]
    comparisons += [_compare(config, labelled, name, cohort.rows, cohort.supplied[name]) for name in optional]
    notes = [_warning(found) for found in comparisons if found["biased"] and found["client"] is None]
    for note in notes:
        log.warning("%s", note)
    ids = labelled.ids.drop_nulls().n_unique()
    clients = {
        name: {"held": held, "rate": held / ids, "optional": name in config.optional_clients}
        for name, held in cohort.held.items()
    }
    return {"ids": ids, "clients": clients, "comparisons": comparisons}, notes


def _compare(
    config: Federation, labelled: LabelledTable, client: str | None, rows: Indices, matched: Mask
) -> dict[str, Any]:
    sizes, found = (int(matched.sum()), int((~matched).sum())), list[Difference]()
    if min(sizes) >= _LEAST_ROWS:
        lines = [(*line, True) for line in _labels(config, labelled, np.searchsorted(labelled.rows, rows))]
        found = [own for line in lines if (own := _difference(*line, matched))]
        for column in labelled.table.features:
            found += [own for line in _figures(column.gather(rows)) if (own := _difference(*line, False, matched))]
    found.sort(key=lambda line: -line.size)
    beyond_chance = NormalDist().inv_cdf(1 - _CHANCE / 2 / max(len(found), 1))
    plain = [line.size >= _PLAIN_DIFFERENCE and line.z > beyond_chance for line in found]
    return {
        "client": client,
        "matched": sizes[0],
        "unmatched": sizes[1],
        "compared": len(found),
        "biased": any(plain) and sizes[1] >= _PLAIN_SHARE * len(rows),
        "differences": [
            {key: value for key, value in asdict(line).items() if key != "z"} | {"plain": is_plain}
            for place, (line, is_plain) in enumerate(zip(found, plain, strict=True))
            if place < _MOST_LINES or line.is_label
        ],
    }


_Line = tuple[str, str | None, Statistic, Floats]


def _labels(config: Federation, labelled: LabelledTable, places: Indices) -> Iterator[_Line]:
    targets, server = labelled.targets, config.server
    task, values, name = targets.task, targets.values[places], server.label_names[0]
    if not targets.classes:
        yield name, None, "mean", values[:, 0]
    members = list(zip(targets.classes, task.members(values).T.astype(np.float64), strict=True))
    for level, marks in members[task.labels_are == "two classes" :]:
        yield (level, None, "share", marks) if task.labels_are == "flags" else (name, level, "share", marks)
    if measured := server.time or server.exposure:
        yield measured, None, "mean", values[:, 1]


def _figures(column: pl.Series) -> Iterator[_Line]:
    """NaN stands for a row that does not count."""
    name, missing = column.name, column.is_null().to_numpy()
    if missing.any():
        yield name, None, "missing", missing.astype(np.float64)
    if column.dtype.is_numeric():
        yield name, None, "mean", column.cast(pl.Float64).to_numpy()
    elif column.dtype.is_temporal():
        yield name, None, "date", column.dt.epoch("ms").cast(pl.Float64).to_numpy()
    else:
        words = column.cast(pl.String)
        levels = words.drop_nulls().unique().sort().to_list()
        codes = words.cast(pl.Enum(levels)).to_physical().to_numpy()
        for code in range(len(levels) == 2, len(levels)):  # of two, the second says it all
            yield name, levels[code], "share", np.where(missing, np.nan, codes == code)


def _difference(
    column: str, level: str | None, statistic: Statistic, values: Floats, is_label: bool, matched: Mask
) -> Difference | None:
    """Standardise by the root of the mean of the two variances, as balance tables do (Austin, 2009)."""
    known = ~np.isnan(values)
    if statistic in ("share", "missing") and min((values == 0).sum(), (values == 1).sum()) < RARE_ROWS:
        return None
    scale = float(np.abs(values[known]).max(initial=0)) or 1  # so that no square overflows
    one, other = (values[known & side] / scale for side in (matched, ~matched))
    if min(len(one), len(other)) < _LEAST_ROWS or not np.ptp(both := np.append(one, other)):
        return None
    gap, variances = float(one.mean() - other.mean()), np.array([one.var(ddof=1), other.var(ddof=1)])
    inverse = 1 / np.array([len(one), len(other)])
    # With a rare level or a long tail, either estimate of the error can be far too small.
    error = math.sqrt(max(variances @ inverse, both.var() * inverse.sum()))
    standardised = gap / math.sqrt(variances.mean()) if np.ptp(one) or np.ptp(other) else None
    means = float(one.mean() * scale), float(other.mean() * scale)
    return Difference(column, level, statistic, is_label, *means, standardised, abs(gap) / error)


def _warning(comparison: dict[str, Any]) -> str:
    plain: Sequence[dict[str, Any]] = [line for line in comparison["differences"] if line["plain"]]
    names = list(dict.fromkeys(line["column"] for line in sorted(plain, key=lambda line: not line["is_label"])))
    return (
        f"The cohort is not like the {count(comparison['unmatched'], 'unmatched row')} of the server's table: they "
        f"differ plainly{' in ' * bool(names)}{', '.join(map(quote, names[:3]))}{', among others' * (len(names) > 3)}. "
        "The results may not hold for those people. The report compares them."
    )
