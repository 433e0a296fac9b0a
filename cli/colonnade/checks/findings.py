"""What a check has to say."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A fault would stop a job; a warning may, now or later."""

    level: Literal["ok", "note", "warning", "fault"]
    text: str
