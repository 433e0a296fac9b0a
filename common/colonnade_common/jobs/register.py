"""A party's studies, as its ledger tells them. Nothing else is kept, so a crash loses no approval and no count."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from colonnade_common.jobs.study import today
from colonnade_common.jobs.terms import Terms
from colonnade_common.storage.ledger import Entry, Ledger

TRAINING = ""  # in place of the job of a model that scores


@dataclass(frozen=True)
class Filed:
    """Terms, with the ledger's entry that proposed or approved them."""

    terms: Terms
    entry: Entry

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.terms.model_dump_json().encode()).hexdigest()


@dataclass
class StudyRecord:
    name: str
    pending: dict[str, Filed] = field(default_factory=dict)  # by model, or `TRAINING`
    approved: dict[str, Filed] = field(default_factory=dict)
    approvals: list[Filed] = field(default_factory=list)  # all that there have been
    declined: dict[str, Entry] = field(default_factory=dict)  # by the digest of the terms
    withdrawn: str | None = None  # the time
    served: bool = False
    jobs: dict[str, str] = field(default_factory=dict)  # the series of each that trained or described
    spent: dict[str, Mapping[str, float]] = field(default_factory=dict)  # by digest, the bits shown to each party
    locks: dict[str, str] = field(default_factory=dict)  # at the server: each client's, once a job has had a cohort
    shifted: dict[str, str] = field(default_factory=dict)  # and since when each has flagged its columns

    @property
    def state(self) -> Literal["pending", "declined", "approved", "ended", "not run"]:
        if self.withdrawn:
            return "ended"
        if self.undecided:
            return "pending"
        if self.pending and not self.approved:
            return "declined"
        if not self.approved:  # a policy approved every job, or no job got so far
            return "approved" if self.served else "not run"
        return "approved" if any(map(self.in_force, self.approved)) else "ended"

    @property
    def undecided(self) -> dict[str, Filed]:
        """A proposal that was declined stays `pending`, so that the site can change its mind."""
        return {job: filed for job, filed in self.pending.items() if filed.digest not in self.declined}

    def declining(self, terms: Terms) -> Entry | None:
        return self.declined.get(Filed(terms, {}).digest)

    def in_force(self, model_job: str) -> Filed | None:
        filed = self.approved.get(model_job)
        return filed if filed and filed.terms.until >= today() else None

    def standing(self, model_job: str) -> Terms | None:
        filed = self.in_force(model_job) or self.pending.get(model_job)
        return filed.terms if filed else None

    def due(self, asked: Terms) -> Terms | None:
        """Return the terms that have yet to be approved before `asked` may run, if any."""
        if not (filed := self.in_force(asked.model_job)):
            return asked
        return None if (joined := filed.terms.joined(asked)) == filed.terms else joined

    def is_pending(self, terms: Terms) -> bool:
        return terms.model_job in self.pending and self.pending[terms.model_job].terms == terms

    @property
    def jobs_used(self) -> int:
        return len(set(self.jobs.values()))

    @property
    def bits_used(self) -> Counter[str]:
        """By the party that was shown them."""
        return sum(map(Counter, self.spent.values()), Counter[str]())

    def apply(self, entry: Entry) -> None:
        match entry["event"]:
            case "proposed":
                terms = Terms.model_validate(entry["terms"])
                self.pending[terms.model_job] = Filed(terms, entry)
            case "approved":
                filed = Filed(terms := Terms.model_validate(entry["terms"]), entry)
                self.approved[terms.model_job], self.withdrawn = filed, None
                self.approvals.append(filed)
                self.declined.pop(entry.get("answers", filed.digest), None)
                # What was proposed while the site was reading stays pending.
                if (waiting := self.pending.get(terms.model_job)) and entry.get("answers") in (None, waiting.digest):
                    del self.pending[terms.model_job]
            case "declined":
                self.declined[entry["answers"]] = entry
            case "withdrawn":
                self.pending, self.approved, self.declined, self.withdrawn = {}, {}, {}, entry["time"]
            case "forgotten":
                for approval in self.approvals:
                    if approval.entry.get("lock", {}).get("name") == entry["lock"]["name"]:
                        approval.entry["lock"] = entry["lock"]
            case "offer" if entry["decision"] == "accepted":
                self.served = True
                if "model_job" not in entry:
                    self.jobs.setdefault(entry["job"], entry["series"])
            case "spent":
                self.spent.setdefault(entry["digest"], entry["bits"])
            case "shifted":
                flags = {**dict.fromkeys(self.shifted, True), **entry["flags"]}
                self.shifted = {name: self.shifted.get(name) or entry["time"] for name, flag in flags.items() if flag}
            case "fixed":
                self.locks |= entry["locks"]


class Register:
    """Each look reads what has been appended since the last, by any process."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._studies: dict[str, StudyRecord] = {}
        self._file = self._read = 0

    def studies(self) -> Mapping[str, StudyRecord]:
        file = size = 0
        with suppress(FileNotFoundError):
            file, size = (found := os.stat(self.ledger.path)).st_ino, found.st_size
        if file != self._file or size < self._read:  # the ledger was moved away, and every approval with it
            self._studies, self._file, self._read = {}, file, 0
        if size > self._read:
            entries, self._read = self.ledger.read(self._read)
            for entry in entries:
                if name := entry.get("study"):
                    self._studies.setdefault(name, StudyRecord(name)).apply(entry)
        return self._studies

    def study(self, name: str) -> StudyRecord:
        return self.studies().get(name) or StudyRecord(name)

    def file(self, event: Literal["proposed", "approved"], name: str, terms: Terms, **details: object) -> None:
        self.ledger.append(event, study=name, terms=terms.model_dump(mode="json"), **details)  # type: ignore[arg-type]

    def spend(self, name: str, *, job: str, digest: str, bits: Mapping[str, float]) -> None:
        """Add `bits`, by the party that is shown them, unless those of `digest` were. Call it before opening them."""
        if digest not in self.study(name).spent:
            self.ledger.append("spent", job=job, study=name, digest=digest, bits=dict(bits))
