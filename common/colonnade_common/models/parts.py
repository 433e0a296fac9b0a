"""One party's part of a model on disk. docs/model-format.md describes the files."""

import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.numpy

from colonnade_common.config.links import SERVER
from colonnade_common.errors import DataError
from colonnade_common.models import SPECS, ModelName
from colonnade_common.storage.files import write_atomically, write_json
from colonnade_common.storage.state import State, combine, separate

log = logging.getLogger(__name__)

FORMAT = 3
_RETIRED = "retired"
_MANIFEST, _OUTLINE, _ARRAYS = "manifest.json", "model.json", "arrays.safetensors"


@dataclass(frozen=True)
class ModelPart:
    job: str
    party: str
    model: ModelName
    state: State
    format: int = FORMAT  # as it was saved; `state` is always of the current one


def save_part(job_folder: Path, part: ModelPart) -> None:
    """Write `job_folder`/model, which appears whole or not at all."""
    outline, arrays = separate(part.state)
    files = {_OUTLINE: outline.encode(), _ARRAYS: safetensors.numpy.save(arrays)}
    partial, final = job_folder / ".model.partial", job_folder / "model"
    for name, data in files.items():
        write_atomically(partial / name, data)
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    manifest = {"format": FORMAT, "job": part.job, "party": part.party, "model": part.model, "files": hashes}
    write_json(partial / _MANIFEST, manifest)
    if is_retired(job_folder):
        write_atomically(partial / _RETIRED, b"")
    # Any that is there is an earlier state of this same part.
    shutil.rmtree(final, ignore_errors=True)
    partial.replace(final)


def load_part(
    job_folder: Path,
    *,
    party: str,
    job: str | None = None,
    site_key: Callable[[], bytes] = bytes,
    even_retired: bool = False,
) -> ModelPart:
    """Read `party`'s part, and refuse one that is damaged, another party's, or not from `job`.

    `site_key` gives a lasting secret to a part of format 1 that needs one, which then had none of its own.
    """
    folder = job_folder / "model"
    if not folder.is_dir():
        raise DataError(
            f"there is no model in {job_folder}. Name the folder that a finished training job wrote.",
            public="has no part of this model.",
        )
    if is_retired(job_folder) and not even_retired:
        raise DataError(f"the model in {job_folder} is retired. Use another.", public="has retired this model.")
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise DataError(f"{folder} has model format {manifest['format']}. Upgrade Colonnade to use it.")
        found = ModelPart(manifest["job"], manifest["party"], SPECS[manifest["model"]].name, {}, manifest["format"])
        hashes = {name: manifest["files"][name] for name in (_OUTLINE, _ARRAYS)}
    except (OSError, ValueError, KeyError, TypeError):
        raise _damaged(folder / _MANIFEST) from None
    if found.party != party:
        raise DataError(f"{folder} is the part of {found.party}, not of {party}.", public="has another party's part.")
    if job is not None and found.job != job:
        problem = f"is from training job {found.job}, but the server's is from {job}. Use parts of one job."
        raise DataError(f"the model in {job_folder} {problem}", public=f"has a model part that {problem}")
    outline, arrays = (_verified(folder / name, hashes[name]) for name in (_OUTLINE, _ARRAYS))
    state = combine(outline, safetensors.numpy.load(arrays))
    if found.format == 1:
        state = (
            SPECS[found.model].load().upgrade({**state, "coder": None}, at_server=party == SERVER, site_key=site_key)
        )
    return replace(found, state=state)


def find_parts(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the job folder and the manifest of each part under `folder`, the oldest first."""
    for path in sorted(folder.rglob(f"model/{_MANIFEST}"), key=lambda path: path.stat().st_mtime):
        try:
            manifest = json.loads(path.read_bytes())
            yield path.parents[1], {key: manifest[key] for key in ("job", "party", "model", "format")}
        except (ValueError, KeyError, TypeError):
            log.warning("%s", _damaged(path))


def manifest_of(job_folder: Path) -> Path:
    return job_folder / "model" / _MANIFEST


def retire(job_folder: Path) -> None:
    write_atomically(job_folder / "model" / _RETIRED, b"")


def is_retired(job_folder: Path) -> bool:
    return (job_folder / "model" / _RETIRED).exists()


def _verified(path: Path, sha256: str) -> bytes:
    if not path.is_file() or hashlib.sha256(data := path.read_bytes()).hexdigest() != sha256:
        raise _damaged(path)
    return data


def _damaged(path: Path) -> DataError:
    return DataError(
        f"{path} is missing or damaged. Restore it from a backup, or train again.", public="has a damaged model part."
    )
