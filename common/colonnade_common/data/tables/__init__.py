"""Reading the files that people have, turning their columns into numbers, and writing CSV."""

from colonnade_common.data.tables.cleaner import Cleaner
from colonnade_common.data.tables.ids import describe_ids
from colonnade_common.data.tables.reader import Table, read_header, read_table, read_whole
from colonnade_common.data.tables.writer import write_csv

__all__ = ["Cleaner", "Table", "describe_ids", "read_header", "read_table", "read_whole", "write_csv"]
