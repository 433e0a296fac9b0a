"""The folder that a party writes for one job."""

from pathlib import Path

from colonnade_common.errors import ConfigError

SUMMARY, CONFIG, PREDICTIONS = "summary.json", "config.toml", "predictions.csv"
SUMMARY_FORMAT = 1


def claim(folder: Path) -> None:
    """Make `folder`, unless it holds a finished run."""
    if (folder / SUMMARY).exists():
        raise ConfigError(
            f"{folder} holds a finished run, which is never overwritten. Choose another --out.",
            public="has finished this job already.",
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot make the folder {folder}: {error.strerror}. Choose another --out.") from None
