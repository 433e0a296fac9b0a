"""Every job that `serve` has been given, as a record in that job's folder. Any analyst may be shown all of it."""

import datetime
import logging
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from colonnade_common.storage.files import write_atomically

log = logging.getLogger(__name__)

RECORD, LOG = "job.json", "job.log"
SHARED = "shared"  # within a job's folder: the summary and the report that analysts get
_SHORTEST_ID = 8

Status = Literal["queued", "waiting", "running", "finished", "failed", "cancelled"]


class Progress(BaseModel):
    stage: str = Field(description='A phase such as "align", or a step such as "Round".')
    done: int = 0
    total: int = Field(0, description="The most steps, or 0 in a phase that has none.")


class Ending(BaseModel):
    status: Literal["finished", "failed", "cancelled", "interrupted"]
    detail: str = ""
    error: str | None = None


class Job(BaseModel):
    id: str = Field(description="The sites' ledgers have the same.")
    kind: str
    status: Status = "queued"
    detail: str = Field("", description="Why it is queued or waiting, its result in short, or the cause of its end.")
    progress: Progress | None = Field(None, description="While it is running.")
    waiting_for: list[str] = Field([], description="The sites that have yet to approve it.")
    error: str | None = Field(None, description='The kind of a failure, such as "PolicyError".')
    by: str | None = Field(None, description="Who submitted it. None for a command of the server's operator.")
    settings: dict[str, Any] = Field({}, description="What they set.")
    notes: list[str] = Field([], description="On settings that have no effect.")
    study: str = ""
    purpose: str = ""
    model: str | None = None
    submitted: datetime.datetime = Field(default_factory=lambda: now())
    started: datetime.datetime | None = None
    ended: datetime.datetime | None = None
    interruptions: int = Field(0, description="How often its process died, or a party stayed away.")

    @property
    def is_over(self) -> bool:
        return self.status in ("finished", "failed", "cancelled")

    @property
    def has_results(self) -> bool:
        """Those of the operator's commands are in their own folders, and may hold what no analyst should see."""
        return self.status == "finished" and self.by is not None


class Store:
    """Without a folder it keeps nothing beyond the process."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, found = folder, []
        for path in folder.glob(f"*/{RECORD}") if folder else ():
            try:
                job = Job.model_validate_json(path.read_bytes())
            except (OSError, ValueError):
                log.warning("%s is damaged, so that job is left out. Its other files stay.", path)
            else:
                found += [job] * (job.id == path.parent.name)
        self._jobs = {job.id: job for job in sorted(found, key=lambda job: job.submitted)}

    def all(self) -> list[Job]:
        """The oldest first."""
        return list(self._jobs.values())

    def find(self, start: str) -> Job | None:
        if job := self._jobs.get(start):
            return job
        found = [job for job in self._jobs.values() if len(start) >= _SHORTEST_ID and job.id.startswith(start)]
        return found[0] if len(found) == 1 else None

    def folder(self, job: Job) -> Path:
        assert self._folder is not None
        return self._folder / job.id

    def add(self, job: Job) -> None:
        """Return once it is on disk."""
        self._write(job)
        self._jobs.pop(job.id, None)
        self._jobs[job.id] = job

    def change(self, job: Job, status: Status, detail: str = "", **others: object) -> None:
        """A full disk stops neither the queue nor scoring. After a restart, the job is as it was last written."""
        for key, value in {"progress": None, "waiting_for": [], "status": status, "detail": detail, **others}.items():
            setattr(job, key, value)
        job.ended = now() if job.is_over else None
        log.info("Job %s: %s", job.id[:8], f"{status}. {detail}".rstrip())
        try:
            self._write(job)
        except OSError as error:
            log.warning("Cannot record that in %s: %s.", self.folder(job), error.strerror)

    def _write(self, job: Job) -> None:
        if self._folder:
            write_atomically(self.folder(job) / RECORD, job.model_dump_json(indent=2).encode())


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)
