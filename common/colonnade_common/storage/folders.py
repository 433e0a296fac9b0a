"""The folder that a party writes for one job."""

import json
from pathlib import Path

from colonnade_common.errors import ConfigError
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.files import make_folder

SUMMARY, CONFIG, PREDICTIONS, REPORT = "summary.json", "config.toml", "predictions.csv", "report.html"
FOLDS, TABLE_ONE, TABLE_ONE_CSV = "folds.csv", "table1.html", "table1.csv"
EFFECTS_CSV, CURVES_CSV = "effects.csv", "curves.csv"
SCORECARD_CSV, GROUPS_CSV = "scorecard.csv", "groups.csv"
SCORED = "scored.csv"  # at a client: the IDs that a batch scored
AUDIT_SCORED = "audit-scored.csv"  # beside its ledger: those of all jobs
SUMMARY_FORMAT = 1
# A client's status once its own work is done, until it hears that the server's is too. The job may yet be tried again.
UNCONFIRMED = "unconfirmed"


def scoring_summary(scores: Path, client: str | None = None) -> Path:
    """Name the summary beside a file of scores: the server's, or in a trial a client's."""
    return scores.with_name(".".join(filter(None, [scores.name.removesuffix(".csv"), client, SUMMARY])))


def is_finished(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / SUMMARY).read_bytes())["status"] != UNCONFIRMED)
    except (OSError, ValueError, KeyError, TypeError):
        return (folder / SUMMARY).exists()


def claim(folder: Path) -> None:
    """Make `folder`, unless it holds a finished run or other files that a job would overwrite."""
    if is_finished(folder):
        lacks_report = (folder / PREDICTIONS).exists() and not (folder / REPORT).exists()
        hint = f" Its report is missing: `colonnade report {folder}` writes it." * lacks_report
        raise ConfigError(
            f"{folder} holds a finished run, which is never overwritten. Choose another --out.{hint}",
            public="has finished this job already.",
        )
    # A job that was cut off while it saved has left its checkpoints too. Otherwise these files are someone else's.
    written = "model", CONFIG, PREDICTIONS, FOLDS, REPORT, TABLE_ONE, TABLE_ONE_CSV
    taken = [name for name in written if (folder / name).exists()]
    if taken and not ((store := CheckpointStore(folder)).latest() or store.is_of_an_older_release()):
        raise ConfigError(f"the job would overwrite {folder / taken[0]}. Choose another --out.")
    try:
        make_folder(folder)
    except OSError as error:
        raise ConfigError(f"cannot make the folder {folder}: {error.strerror}. Choose another --out.") from None
