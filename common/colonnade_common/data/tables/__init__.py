"""Reading the tables that people have, turning their columns into numbers, and writing CSV."""

from colonnade_common.data.tables.cleaner import Cleaner
from colonnade_common.data.tables.drift import Drift, check_drift
from colonnade_common.data.tables.id_shapes import describe_ids, describe_unmatched
from colonnade_common.data.tables.profile import Profile
from colonnade_common.data.tables.reader import Table, read_table, read_whole
from colonnade_common.data.tables.writer import write_csv

__all__ = [
    "Cleaner",
    "Drift",
    "Profile",
    "Table",
    "check_drift",
    "describe_ids",
    "describe_unmatched",
    "read_table",
    "read_whole",
    "write_csv",
]
