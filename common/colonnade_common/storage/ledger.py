"""A party's append-only record of every study and job: one JSON object a line."""

import datetime
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from colonnade_common.storage.files import FILE_MODE, make_folder, naming

FORMAT = 1
LEDGER = "ledger.jsonl"

Entry = dict[str, Any]


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def entries(self, event: str) -> Iterator[Entry]:
        return (entry for entry in self.read()[0] if entry["event"] == event)

    def read(self, start: int = 0) -> tuple[list[Entry], int]:
        """Return the entries from the byte `start` on, and where the next begins. A torn line is passed over."""
        entries = []
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(start)
            for line in takewhile(lambda line: line.endswith(b"\n"), file):
                start += len(line)
                with suppress(ValueError, KeyError, TypeError):
                    if (entry := json.loads(line))["event"]:
                        entries.append(entry)
        return entries, start

    def append(self, event: str, *, job: str = "", **details: object) -> None:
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
