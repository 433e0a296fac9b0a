"""report.html: one self-contained page about a run.

It is written after every job, so it imports only NumPy and Jinja. It may go to partners, so it holds no ID, seed,
path or name of a feature column.
"""

from pathlib import Path

from colonnade.report.records import read_predictions, read_record
from colonnade_common.storage.files import write_atomically
from colonnade_common.storage.folders import REPORT


def write_report(server_folder: Path) -> Path:
    """Write report.html from the folder's summary.json, predictions.csv and config.toml, and return its path."""
    from colonnade.report.page import render

    record = read_record(server_folder)
    path = server_folder / REPORT
    write_atomically(path, render(record, read_predictions(server_folder, record)).encode())
    return path
