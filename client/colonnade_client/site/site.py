"""What a client keeps from job to job."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from colonnade_client.site.ledger import Ledger
from colonnade_common.certificates import Credentials
from colonnade_common.config.federation import Federation


@dataclass(frozen=True)
class Site:
    """Settings and keys are read anew for each job, so a change needs no restart."""

    name: str
    read_config: Callable[[], Federation]
    read_credentials: Callable[[Federation], Credentials | None]
    job_folder: Callable[[str], Path]
    ledger: Ledger
