"""The site's append-only record of every job: one JSON object a line."""

import datetime
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from colonnade_common.storage.files import FILE_MODE, make_folder, naming

FORMAT = 1
LEDGER = "ledger.jsonl"


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def entries(self, event: str) -> Iterator[dict[str, Any]]:
        """A line that a crash has torn is passed over."""
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, KeyError, TypeError):
                if (entry := json.loads(line))["event"] == event:
                    yield entry

    def append(self, event: str, *, job: str, **details: object) -> None:
        """Return once the entry is on disk, on a line of its own."""
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        line = f"{json.dumps({'format': FORMAT, 'time': now, 'job': job, 'event': event, **details})}\n".encode()
        make_folder(self.path.parent)
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, FILE_MODE)
        with naming(self.path), open(descriptor, "r+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            if file.read(1) not in (b"", b"\n"):  # torn by a crash, or where it could not be taken back
                line = b"\n" + line
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError:
                with suppress(OSError):  # `chattr +a` forbids it
                    file.truncate(size)
                raise
            os.fsync(descriptor)
