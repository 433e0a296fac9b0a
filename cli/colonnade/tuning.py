"""`--try`: one job for each setting, judged by validation rows or by folds, and then the best one in full."""

import hashlib
import itertools
import json
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

from rich.console import Console

from colonnade.comparison import print_comparison
from colonnade.report import wording
from colonnade.report.judgement import judgements
from colonnade.report.wording import LOSSES
from colonnade.runs import load_run
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.federation.loading import load_config, parse_assignments
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.parties import PINNABLE
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_json

MAX_CANDIDATES = 64
_VALIDATION_FRACTION = 0.2  # unless the job holds rows out already
_DIVIDING = (
    "seed",
    "split_seed",
    "test_fraction",
    "validation_fraction",
    "split_column",
    "test_from",
    "group",
    "folds",
    "repeats",
)
_BEARING = "candidate.json"
_NO_BEARING = {"address", "listen", "certificate_name", "cluster", "predict_data", "accept_drift"}

Settings = Mapping[str, object]


@dataclass(frozen=True)
class Candidate:
    folder: Path
    tried: Settings
    settings: Settings  # all that its job is given
    bearing: Settings  # the config's settings that bear on its result, by dotted key


def candidates(file: Path, settings: Settings, tries: Sequence[str], out: Path) -> list[Candidate]:
    """Return every combination. A fault in any of them is found before the first one runs."""
    choices = dict(map(_parse, tries))
    grid = list(itertools.islice(itertools.product(*choices.values()), MAX_CANDIDATES + 1))
    if len(grid) > MAX_CANDIDATES:
        raise ConfigError(f"--try gives more than {MAX_CANDIDATES} combinations. Name fewer values.")
    found, digest = [], cache(_digest)
    for number, values in enumerate(grid if choices else (), start=1):
        tried = dict(zip(choices, values, strict=True))
        config = load_config(file, given := {**settings, **tried})
        given |= {"job.baseline": False, "job.contributions": False, "job.score_test": config.protection == "open"}
        if not (config.job.folds or config.job.validation_fraction or config.job.split_column):
            given["job.validation_fraction"] = _VALIDATION_FRACTION * (1 - config.job.test_fraction)
        bearing = _bearing(load_config(file, given), digest)
        words = ",".join(f"{key.rpartition('.')[2]}={value}" for key, value in tried.items())
        folder = out / f"{number}.{quote(words.replace(' ', ''), safe='=,')[:80]}"
        found.append(Candidate(folder, tried, given, bearing))
    for folder in (out, out / "server") if found else ():
        if folders.is_finished(folder):
            folders.claim(folder)
    for candidate in found:
        if folders.is_finished(candidate.folder):
            _refuse_other_settings(candidate)
    return found


def _bearing(config: Federation, digest: Callable[[Path], str]) -> Settings:
    settings = config.model_dump(
        mode="json",
        include={
            "job": set(type(config.job).model_fields) - {"checkpoint_seconds", "purpose"},
            config.job.model: True,
            "select": True,
            "privacy": True,
            "server": set(type(config.server).model_fields) - _NO_BEARING,
            "clients": {"__all__": {*PINNABLE, "relay", "optional"}},
        },
    )
    if isinstance(data := config.server.data, Path) and data.is_file():
        settings["server"]["data"] = digest(data)  # it may move, but not change
    return wording.flatten(settings)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _refuse_other_settings(candidate: Candidate) -> None:
    """A finished run is never overwritten, and its figures say nothing of other settings."""
    try:
        before, now = json.loads((candidate.folder / _BEARING).read_bytes()), candidate.bearing
    except (OSError, ValueError):
        raise ConfigError(
            f"{candidate.folder} holds a finished run, but no {_BEARING} with its settings. "
            "Delete that folder to train it again, or choose another --out."
        ) from None
    if changed := sorted(key for key in {*before, *now} if before.get(key, ...) != now.get(key, ...)):
        named = wording.printable(", ".join(changed[:5]))
        raise ConfigError(
            f"the candidate in {candidate.folder} was trained with other settings: {named}. "
            "Restore them, delete that folder to train it again, or choose another --out."
        )


def pending(options: Sequence[Candidate]) -> Iterator[Candidate]:
    """Yield each candidate in turn, to be run. One that cannot be judged ends the search at once."""
    for number, candidate in enumerate(options, start=1):
        print(f"Trying {_in_words(candidate.tried)} ({number} of {len(options)}).", flush=True)
        write_json(candidate.folder / _BEARING, candidate.bearing)
        yield candidate
        _merit(candidate)


def best(options: Sequence[Candidate]) -> Settings:
    """Show the candidates side by side, and return what the best one tried."""
    if not options:
        return {}
    console = Console(markup=False, highlight=False)
    print_comparison([candidate.folder for candidate in options], console)
    winner = max(options, key=lambda candidate: _merit(candidate)[0])
    console.print(f"By {_merit(winner)[1]}, the best is {_in_words(winner.tried)}. Training that in full.")
    return winner.tried


def _merit(candidate: Candidate) -> tuple[float, str]:
    for rows in judgements(load_run(candidate.folder).summary):
        for key, name in rows.main.items() if rows.name != "Test" else ():
            return (rows.values[key] or 0) * (-1 if key in LOSSES else 1), f"{rows.name.lower()} {name}"
    raise DataError("--try has no rows to judge by. Mark some as validation in split_column, or set job.folds.")


def _parse(text: str) -> tuple[str, list[object]]:
    key, _, listed = (part.strip() for part in text.partition("="))
    try:
        values = tomllib.loads(f"values = [{listed}]")["values"]
    except tomllib.TOMLDecodeError:
        values = [parse_assignments([f"value={part}"])["value"] for part in listed.split(",")]
    if not key or len(values) < 2:
        raise ConfigError(f'--try takes KEY=A,B,C, such as trees.depth=3,5,7, not "{text}".')
    if key == "job" or key.removeprefix("job.") in _DIVIDING:
        raise ConfigError(f"--try cannot compare values of {key}, since each would be judged on other rows.")
    return key, values


def _in_words(tried: Settings) -> str:
    return wording.printable(", ".join(f"{key} = {wording.setting(value)}" for key, value in tried.items()))
