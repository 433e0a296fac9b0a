"""A party's checkpoints for one job: numbered states of each stage, each written atomically."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError

from colonnade_common.errors import DataError
from colonnade_common.storage.files import write_atomically
from colonnade_common.storage.state import State, from_bytes, to_bytes

# In order: each rests on those before it.
STAGES = ("start", "prepare", "select", "encode", "inputs", "train")
# Any bytes are valid shares, so only a digest can tell that a checkpoint is damaged. The name marks its format.
_SUFFIX, _OLD_SUFFIX, _DIGEST_BYTES = ".checkpoint", ".safetensors", 32


class CheckpointStore:
    def __init__(self, job_folder: Path) -> None:
        self.folder = job_folder / "checkpoints"

    def write(self, stage: str, serial: int, state: State) -> None:
        """Keep the previous serial too: the server may die before it learns that this one is written."""
        data = to_bytes(state)
        write_atomically(self._path(stage, serial), hashlib.sha256(data).digest() + data)
        for other in self._serials(stage):
            if other not in (serial, serial - 1):
                self._path(stage, other).unlink()

    def read(self, stage: str, serial: int) -> State:
        if (data := self._whole(stage, serial)) is not None:
            with suppress(SafetensorError, KeyError, ValueError):
                return from_bytes(data)
        raise DataError(
            f"the checkpoint {self._path(stage, serial)} is missing or damaged. Start the job afresh in a new folder.",
            public="has lost its checkpoint. Start the job afresh in a new folder.",
        )

    def readable(self) -> set[tuple[str, int]]:
        return {(stage, n) for stage in STAGES for n in self._serials(stage) if self._whole(stage, n) is not None}

    def latest(self) -> dict[str, int]:
        return {stage: max(serials) for stage in STAGES if (serials := self._serials(stage))}

    def is_of_an_older_release(self) -> bool:
        return (self.folder / f"start-1{_OLD_SUFFIX}").exists()

    def go_back_to(self, serials: Mapping[str, int]) -> None:
        """Delete what is newer, so that it is never mixed with what a later attempt writes under the same serial."""
        for stage in reversed(STAGES):
            for serial in self._serials(stage):
                if serial > serials.get(stage, 0):
                    self._path(stage, serial).unlink()

    def clear(self) -> None:
        for stage in reversed((*STAGES, "bins")):
            for suffix in _SUFFIX, _OLD_SUFFIX:
                for path in self.folder.glob(f"*{stage}-*{suffix}*"):
                    path.unlink()
        with suppress(OSError):  # it may hold a user's files
            self.folder.rmdir()

    def _whole(self, stage: str, serial: int) -> bytes | None:
        with suppress(OSError):
            data = self._path(stage, serial).read_bytes()
            if hashlib.sha256(body := data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
                return body
        return None

    def _serials(self, stage: str) -> list[int]:
        numbers = (path.stem.rpartition("-")[2] for path in self.folder.glob(f"{stage}-*{_SUFFIX}"))
        return [int(number) for number in numbers if number.isdecimal()]

    def _path(self, stage: str, serial: int) -> Path:
        return self.folder / f"{stage}-{serial}{_SUFFIX}"
