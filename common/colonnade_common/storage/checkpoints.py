"""A party's checkpoints for one job: numbered states of each stage, each written atomically."""

from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError

from colonnade_common.errors import DataError
from colonnade_common.storage.files import write_atomically
from colonnade_common.storage.state import State, from_bytes, to_bytes

FORMAT = 1
STAGES = ("start", "prepare", "select", "bins", "train")


class CheckpointStore:
    def __init__(self, job_folder: Path) -> None:
        self.folder = job_folder / "checkpoints"

    def write(self, stage: str, serial: int, state: State) -> None:
        """Keep the previous serial too: the server may die before it learns that this one is written."""
        write_atomically(self._path(stage, serial), to_bytes({"format": FORMAT, "state": state}), private=True)
        for other in self._serials(stage):
            if other not in (serial, serial - 1):
                self._path(stage, other).unlink()

    def read(self, stage: str, serial: int) -> State:
        path = self._path(stage, serial)
        try:
            saved = from_bytes(path.read_bytes())
        except (OSError, SafetensorError, KeyError, ValueError):
            raise DataError(
                f"the checkpoint {path} is missing or damaged. Start the job afresh in a new folder.",
                public="has lost its checkpoint. Start the job afresh in a new folder.",
            ) from None
        if saved["format"] > FORMAT:
            raise DataError(f"the checkpoint {path} is from a later release of Colonnade. Upgrade to resume it.")
        state: State = saved["state"]
        return state

    def latest(self) -> dict[str, int]:
        return {stage: max(serials) for stage in STAGES if (serials := self._serials(stage))}

    def clear(self) -> None:
        for stage in STAGES:
            for path in self.folder.glob(f"*{stage}-*.safetensors*"):
                path.unlink()
        with suppress(OSError):  # it may hold a user's files
            self.folder.rmdir()

    def _serials(self, stage: str) -> list[int]:
        return [int(path.stem.rpartition("-")[2]) for path in self.folder.glob(f"{stage}-*.safetensors")]

    def _path(self, stage: str, serial: int) -> Path:
        return self.folder / f"{stage}-{serial}.safetensors"
