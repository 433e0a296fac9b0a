"""The folder that a party writes for one job."""

from pathlib import Path

from colonnade_common.errors import ConfigError
from colonnade_common.storage.checkpoints import CheckpointStore

SUMMARY, CONFIG, PREDICTIONS = "summary.json", "config.toml", "predictions.csv"
SUMMARY_FORMAT = 1


def scoring_summary(scores: Path, client: str | None = None) -> Path:
    """Name the summary beside a file of scores: the server's, or in a trial a client's."""
    return scores.with_name(".".join(filter(None, [scores.name.removesuffix(".csv"), client, SUMMARY])))


def claim(folder: Path) -> None:
    """Make `folder`, unless it holds a finished run or other files that a job would overwrite."""
    if (folder / SUMMARY).exists():
        raise ConfigError(
            f"{folder} holds a finished run, which is never overwritten. Choose another --out.",
            public="has finished this job already.",
        )
    # A job that was cut off while it saved has left its checkpoints too. Otherwise these files are someone else's.
    taken = [name for name in ("model", CONFIG, PREDICTIONS, "report.html") if (folder / name).exists()]
    if taken and not ((store := CheckpointStore(folder)).latest() or store.is_of_an_older_release()):
        raise ConfigError(f"the job would overwrite {folder / taken[0]}. Choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot make the folder {folder}: {error.strerror}. Choose another --out.") from None
