"""The site's append-only record of every job: one JSON object a line."""

import datetime
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from colonnade_common.errors import DataError

FORMAT = 1
LEDGER = "ledger.jsonl"


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, event: str, *, job: str, **details: object) -> None:
        """Return once the entry is on disk."""
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        line = json.dumps({"format": FORMAT, "time": now, "job": job, "event": event, **details})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")
            file.flush()
            os.fsync(file.fileno())

    def entries(self, event: str) -> Iterator[dict[str, Any]]:
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                try:
                    entry = json.loads(line)
                    wanted = entry["event"] == event
                except (ValueError, KeyError, TypeError):
                    # Skipping it could forget what the site has disclosed.
                    raise DataError(f"line {number} of {self.path} is damaged. Restore or remove that line.") from None
                if wanted:
                    yield entry
