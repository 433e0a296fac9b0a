"""How often the drift check refuses an ordinary batch, and how often it catches a broken column in eight rows."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.config.table import FormatSettings, TableSettings
from colonnade_common.data.tables import Profile, Table, check_drift, read_whole
from colonnade_common.data.tables.formats import source_at
from colonnade_common.errors import DataError

SIZES = [1, 2, 3, 5, 8, 20, 100, 1000, 10_000]
TRAINING_ROWS = [50, 200, 1000, 20_000]
TABLES = [
    "medical/TCGA_GBM_LGG_Mutations_all.csv",
    "medical/diabetes_prediction_dataset.csv.gz",
    "medical/kidney_disease.csv",
    "other/cs-training.csv.gz",
    "other/titanic.csv",
    "pairs/breast_hetero_host.csv",
    "pairs/default_credit_hetero_guest.csv.gz",
    "pairs/student_hetero_host.csv",
    "pairs/vehicle_scale_hetero_guest.csv",
    "ptbxl/ptbxl_database.csv",
    "survival/gbsg2.csv",
    "survival/lung.csv",
]


def drawn(table: Table, rows: int, random: np.random.Generator) -> Table:
    """Treat the table as the population, so that a batch holds values that its training table never had."""
    features = table.features[random.integers(len(table), size=rows)]
    return replace(table, ids=pl.Series(np.arange(rows)).cast(pl.String), features=features)


def is_refused(batch: Table, profile: Profile) -> bool:
    try:
        check_drift(batch, profile, section="server", accept=False)
    except DataError:
        return True
    return False


def broken(column: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    if column.null_count() == 0:
        yield "blank", column.clear(len(column))
    if column.dtype.is_float():
        yield from ((f"× {factor}", column * factor) for factor in (2.2, 18, 1000, 0.001))
    elif column.dtype != pl.Datetime:
        yield "respelt", (column.cast(pl.String) + "x").cast(column.dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=100)
    arguments = parser.parse_args()
    random, refused, tried = np.random.default_rng(0), Counter[object](), Counter[object]()
    for name in TABLES:
        source = source_at(arguments.data / name, FormatSettings(), None)
        table = read_whole(source, TableSettings(), text=[], labels=[])
        for rows in TRAINING_ROWS:
            for repeat in range(arguments.repeats):
                profile = Profile.fit(drawn(table, rows, random))
                for size in SIZES:
                    tried[f"ordinary, {size} rows"] += 1
                    refused[f"ordinary, {size} rows"] += is_refused(drawn(table, size, random), profile)
                if rows == 1000 and repeat < 2:
                    batch = drawn(table, 8, random)
                    for column in batch.features:
                        # A flag that is 0 in these rows, or a column that is mostly blank, has nothing to change.
                        if column.count() == 8 and not (column.dtype.is_float() and (column == 0).any()):
                            for fault, cells in broken(column):
                                features = batch.features.with_columns(cells.alias(column.name))
                                tried[fault] += 1
                                refused[fault] += is_refused(replace(batch, features=features), profile)
    for kind, batches in tried.items():
        print(f"{kind}: refused {refused[kind]:,} of {batches:,}")


if __name__ == "__main__":
    main()
