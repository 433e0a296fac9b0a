"""What a client keeps from job to job."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from colonnade_common.certificates import Credentials
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.register import Register
from colonnade_common.privacy.keys import stored_key
from colonnade_common.storage.ledger import Ledger


@dataclass(frozen=True)
class Site:
    """Settings and keys are read anew for each job, so a change needs no restart."""

    name: str
    read_config: Callable[[], Federation]
    read_credentials: Callable[[Federation], Credentials | None]
    job_folder: Callable[[str], Path]
    ledger: Ledger
    write_report: Callable[[Path], object] | None = None  # into a finished job's folder
    file: Path | None = None  # of its settings, from which `colonnade approve` finds the table to lock
    approves: Callable[[Register, str, ClientSettings], None] | None = None  # in a trial, in place of a person

    @cached_property
    def register(self) -> Register:
        return Register(self.ledger)

    def key(self) -> bytes:
        """Return the key of the privacy noise of models that have none of their own."""
        return stored_key(self.ledger.path.with_name("noise.key"))
