"""Dividing the aligned rows into training, validation and test rows."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import keyed_tags
from colonnade_common.arrays import Indices, Mask
from colonnade_common.data.partition import Partition
from colonnade_common.data.tables.cells import count, quote, quote_some
from colonnade_common.errors import DataError
from colonnade_common.jobs.settings import JobSettings
from colonnade_common.seeds import derive
from colonnade_server.labels.targets import Targets
from colonnade_server.labels.units import units_of

_PARTS = Partition("train", "validation", "test")
_WATCHED = 0.15  # of a fold's other rows, for `patience`, if validation_fraction does not say


def split_rows(
    job: JobSettings,
    ids: pl.Series,
    text: pl.DataFrame,
    targets: Targets | None,
    *,
    seed: int,
    late: Mask | None = None,
) -> Partition[Mask]:
    """`text` has the split and group columns, in ID order. Without `targets` the split ignores the labels.

    With `test_from`, the `late` rows are the test rows.
    """
    units, names = units_of(ids, text[job.group] if job.group else None)
    if job.split_column:
        parts = _as_written(text[job.split_column])
    elif late is not None:
        sizes, order = np.bincount(units, ~late), _order(units, names, targets, seed)
        watched = np.cumsum(sizes[order]) - sizes[order] < _share(job.validation_fraction, int(sizes.sum()))
        validation = watched[np.argsort(order)[units]] & ~late
        parts = Partition(~(late | validation), validation, late)
    else:
        parts = _drawn(job, units, _order(units, names, targets, seed))
    setting = "split_column" if job.split_column else "test_from" if job.test_from else "the fractions"
    if job.group and (straddling := sum(len(np.unique(units[part])) for part in parts) - len(np.unique(units))):
        raise DataError(
            f"{setting} divides {count(straddling, 'group')} of {quote(job.group)}. "
            "Put each group on one side, or remove `group` under [job]."
        )
    needed = {"training": parts.train}
    needed |= {"test": parts.test} if job.test_fraction or job.test_from or job.contributions else {}
    needed |= {"validation": parts.validation} if job.patience or (job.rule and not job.folds) else {}
    if empty := [name for name, part in needed.items() if not part.any()]:
        raise DataError(f"the {count(len(ids), 'shared row')} leave no {empty[0]} rows. Check {setting} under [job].")
    return parts


def fold_rows(
    job: JobSettings, ids: pl.Series, text: pl.DataFrame, targets: Targets | None, *, among: Mask, seed: int
) -> Iterator[Partition[Mask]]:
    """Divide the rows `among` into folds, again for each repeat. A fold's held-out rows are its test rows."""
    (units, names), folds = units_of(ids, text[job.group] if job.group else None), job.folds or 0
    sizes = np.bincount(units, among).astype(int)
    for repeat in range(job.repeats if folds else 0):
        order = _order(units, names, targets, derive(seed, "folds", repeat))
        order = order[sizes[order] > 0]
        numbers = np.full(len(sizes), -1)
        numbers[order] = (np.cumsum(sizes[order]) - sizes[order]) * folds // sizes.sum()
        if len(np.unique(numbers[order])) < folds:
            raise DataError(f"the {count(len(order), 'group' if job.group else 'ID')} do not fill {folds} folds.")
        for number in range(folds):
            rest = order[numbers[order] != number]
            watched = np.cumsum(sizes[rest]) - sizes[rest] < (job.validation_fraction or _WATCHED) * sizes[
                rest
            ].sum() * bool(job.patience)
            yield Partition(
                *(
                    np.isin(units, part) & among
                    for part in (rest[~watched], rest[watched], order[numbers[order] == number])
                )
            )


def check_split_column(column: pl.Series, ids: pl.Series) -> None:
    words = column.str.to_lowercase()
    if len(others := column.filter(~words.is_in(list(_PARTS)).fill_null(False)).fill_null("").unique().sort()):
        raise DataError(
            f"the split column {quote(column.name)} holds {quote_some(others.to_list())}. "
            "Every labelled row must say train, validation or test."
        )
    sides = pl.DataFrame({"id": ids, "side": words}).drop_nulls().unique(maintain_order=True)["id"]
    if len(divided := sides.filter(sides.is_duplicated())):
        raise DataError(
            f"the split column {quote(column.name)} divides the rows of {count(divided.n_unique(), 'ID')}, such as "
            f"{quote(divided[0])}, so the model would be tested on people that it has seen. Put each ID on one side."
        )


def _as_written(column: pl.Series) -> Partition[Mask]:
    words = column.str.to_lowercase()
    return _PARTS.map(lambda part: (words == part).to_numpy())


def _order(units: Indices, names: pl.Series, targets: Targets | None, seed: int) -> Indices:
    """Rank the units by a keyed hash of their names, so that a change to one row moves hardly any other."""
    first_rows = np.unique(units, return_index=True)[1]
    _, by_hash = keyed_tags(names.gather(first_rows), seed.to_bytes(8))
    return _interleave(
        targets.task.strata(targets.values)[first_rows] if targets else np.zeros(len(first_rows), np.intp), by_hash
    )


def _drawn(job: JobSettings, units: Indices, order: Indices) -> Partition[Mask]:
    sizes = np.bincount(units)
    before = np.cumsum(sizes[order]) - sizes[order]
    test = before < _share(job.test_fraction, len(units))
    validation = ~test & (before < sizes[order][test].sum() + _share(job.validation_fraction, len(units)))
    place = np.argsort(order)[units]
    return Partition(~(test | validation)[place], validation[place], test[place])


def _share(fraction: float, rows: int) -> int:
    return math.ceil(round(fraction * rows, 6))


def _interleave(strata: Indices, shuffled: Indices) -> Indices:
    """Return an order of which every stretch holds the strata in proportion, each in the order of `shuffled`.

    One unit of each stratum comes at the very end, so that every class has a training row.
    """
    keys = np.empty(len(strata))
    for stratum in np.unique(strata):
        places = np.flatnonzero(strata[shuffled] == stratum)
        keys[places] = (np.arange(len(places)) + 0.5) / len(places)
        keys[places[-1]] += 1
    return shuffled[np.argsort(keys, kind="stable")]
