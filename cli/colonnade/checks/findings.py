"""What a check has to say."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A fault would stop a job; a warning may, now or later."""

    level: Literal["ok", "note", "warning", "fault"]
    text: str
    # With the server's table: the name and the terms of the study that it would propose.
    proposal: tuple[str, dict[str, list[str]]] | None = field(default=None, compare=False)
