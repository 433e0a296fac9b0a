"""What each of the server's labelled rows outside the cohort does for the fallback."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import keyed_tags
from colonnade_common.arrays import Floats, Indices
from colonnade_common.federation.schema import SeededJob
from colonnade_common.seeds import derive
from colonnade_server.labels.table import LabelledTable, Sample
from colonnade_server.labels.units import units_of

LEAST_ROWS = 30  # to calibrate by, or to judge by
_CALIBRATING = 1 / 3


@dataclass(frozen=True)
class Unmatched:
    """Rows of the server's table."""

    train: Indices
    calibration: Indices  # none, if they would be too few
    test: Indices
    unknown: int  # rows of a class that the cohort lacks, and so the model too


def divide_unmatched(job: SeededJob, labelled: LabelledTable, cohort: Indices, sample: Sample) -> Unmatched:
    """The test rows are chosen as the job's own are. A `group` with rows in the cohort keeps its side."""
    rows, seed = labelled.rows, job.split_seed or 0
    text, outside = labelled.table.text, ~np.isin(rows, cohort)
    # No ID has a NUL in it, so these stand-ins tie a row without one to no other.
    ids = labelled.ids.gather(rows).fill_null("\0" + pl.Series(rows).cast(pl.String))
    if job.split_column:
        words = text[job.split_column].gather(rows).str.to_lowercase()
        test, spare = (words == "test").to_numpy(), (words == "validation").to_numpy()
    elif (late := labelled.late(rows)) is not None:
        test, spare = late, np.zeros(len(rows), np.bool_)
    else:
        units, names = units_of(ids, text[job.group].gather(rows) if job.group else None)
        drawn = _uniform(names.gather(np.unique(units, return_index=True)[1]), derive(seed, "unmatched test"))
        fitted = np.isin(rows, np.append(sample.rows.train, sample.rows.validation))
        tested = drawn < job.test_fraction
        tested[units[fitted]] = False
        tested[units[~outside & ~fitted]] = True
        test, spare = tested[units], np.zeros(len(rows), np.bool_)
    known = np.ones(len(rows), np.bool_)
    if sample.task.exclusive:
        known = labelled.labels.to_series().gather(rows).is_in(sample.classes).to_numpy()
    usable = outside & known
    calibration = usable & ~test & (spare | (_uniform(ids, derive(seed, "calibration")) < _CALIBRATING))
    if calibration.sum() < LEAST_ROWS or not sample.task.by_row:  # hazards have no level to set
        calibration[:] = False
    train = usable & ~(test | spare | calibration)
    return Unmatched(rows[train], rows[calibration], rows[usable & test], int((outside & ~known).sum()))


def _uniform(names: pl.Series, seed: int) -> Floats:
    """Return a number from 0 to 1 for each name, whatever the other names."""
    tags, places = keyed_tags(names, seed.to_bytes(8))
    drawn = np.empty(len(names))
    drawn[places] = tags[:, 0] / 2.0**64
    return drawn
