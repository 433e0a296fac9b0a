"""The site's append-only record of every job: one JSON object a line."""

import datetime
import json
import os
from pathlib import Path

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
