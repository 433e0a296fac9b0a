"""audit.html: a party's whole ledger, by study."""

import datetime
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from colonnade.report.rendering import fill
from colonnade.report.site import KINDS
from colonnade.studies.display import overview
from colonnade_client.site import allowance
from colonnade_common.data.tables import write_csv
from colonnade_common.jobs.register import Register, StudyRecord
from colonnade_common.jobs.terms import Terms
from colonnade_common.jobs.wording import in_words
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_atomically
from colonnade_common.storage.ledger import Entry

PAGE = "audit.html"
_DECISIONS = {event: event.capitalize() for event in ("proposed", "approved", "declined", "withdrawn")}
_DECISIONS["forgotten"] = "A person was removed from the locked copy"


@dataclass
class _Job:
    """All attempts at one job."""

    offer: Entry
    status: str = "running, or its process was killed"
    reason: str = ""
    rows: int = 0
    rows_are_known: bool = True  # to be those of the cohort
    tried: int = 0
    scored: int = 0
    opened: Counter[tuple[str, str]] = field(default_factory=Counter)
    bits: Counter[str] = field(default_factory=Counter)
    published: list[str] = field(default_factory=list)
    days: dict[str, Counter[str]] = field(default_factory=dict)  # online
    retired: str = ""

    def add(self, entry: Entry) -> None:
        match entry["event"]:
            case "offer":
                self.status, self.reason = _Job.status, ""
                self.tried = max(self.tried, entry.get("ids_tried", 0))
            case "end":
                self.status, self.reason = entry["status"], entry.get("reason") or ""
                self.rows = max(self.rows, entry.get("rows", 0))
                self.rows_are_known &= entry.get("rows_are_known", True)
                if not self.days:
                    self.scored = max(self.scored, entry.get("scored_rows", 0))
                opened = Counter[tuple[str, str]](
                    {(each["what"], each["to"]): each["values"] for each in entry.get("opened", ())}
                )
                # The server counts over all attempts, and a client each by itself.
                self.opened = self.opened | opened if "clients" in self.offer else self.opened + opened
            case "served":
                counts = {key: entry.get(key, 0) for key in ("ids_tried", "scored_rows", "limited_rows")}
                self.days.setdefault(entry["time"][:10], Counter()).update(counts)
                self.tried, self.scored = (sum(day[key] for day in self.days.values()) for key in list(counts)[:2])
            case "spent":
                self.bits.update(entry["bits"])
            case "published":
                self.published += entry["what"]
            case "retired":
                self.retired = entry["time"]


def write_audit(register: Register) -> list[Path]:
    """Return the page, and at a client the list of who was scored."""
    folder, (page, people) = register.ledger.path.parent, audit_of(register)
    write_atomically(folder / PAGE, page.encode())
    if len(people):
        write_csv(people, folder / folders.AUDIT_SCORED)
    return [folder / PAGE, *[folder / folders.AUDIT_SCORED] * bool(len(people))]


def audit_of(register: Register, *, console: str = "") -> tuple[str, pl.DataFrame]:
    """Return the page, and who was scored. `console` is the address of the one that shows the page."""
    folder, people = register.ledger.path.parent, _scored_online(register)
    entries, jobs = register.ledger.read()[0], dict[str, _Job]()
    for entry in entries:
        if entry["event"] == "offer":
            jobs.setdefault(entry["job"], _Job(entry))
        if job := jobs.get(entry.get("job", "")):
            job.add(entry)
    people = pl.concat([*_scored_in_batches(folder, list(jobs.values())), people]).sort("day", maintain_order=True)
    studies = [
        {
            "overview": overview(record),
            "decisions": list(_decisions(record, entries)),
            "jobs": [job for job in jobs.values() if job.offer.get("study") == name],
        }
        for name, record in register.studies().items()
    ]
    at_server = any("clients" in job.offer for job in jobs.values())
    page = fill(
        "audit.html",
        written=datetime.datetime.now(datetime.UTC).isoformat(),
        at_server=at_server,
        studies=studies,
        others=[job for job in jobs.values() if not job.offer.get("study")],
        kinds=KINDS,
        people=people["id"].n_unique(),
        people_file=folders.AUDIT_SCORED,
        console=console,
    )
    return page, people


def _decisions(record: StudyRecord, entries: Sequence[Entry]) -> Iterator[dict[str, Any]]:
    """An approval has the very text that was shown."""
    for entry in (entry for entry in entries if entry.get("study") == record.name and entry["event"] in _DECISIONS):
        terms = Terms.model_validate(entry["terms"]) if "terms" in entry else None
        approvals = (
            f"{name} ({f'digest {digest[:16]}' if digest else 'its policy approves all'})"
            for name, digest in entry.get("approvals", {}).items()
        )
        yield {
            "time": entry["time"],
            "event": _DECISIONS[entry["event"]],
            "what": terms and (f"scoring with model {terms.model_job[:8]}" if terms.model_job else "training"),
            "by": entry.get("by") or entry.get("person") or ", ".join(approvals),
            "reason": entry.get("reason"),
            "digest": entry.get("digest", "")[:16],
            "forced": entry.get("forced"),
            "text": entry.get("text") or (terms and in_words(terms)),
            "current": any(filed.entry == entry for filed in (*record.approved.values(), *record.pending.values())),
        }


_PEOPLE = pl.Schema({"day": pl.String, "id": pl.String, "scores": pl.Int64, "job": pl.String})


def _scored_online(register: Register) -> pl.DataFrame:
    """This also brings the ledger up to date with what has been served."""
    rows = []
    if register.ledger.path.with_name(allowance.FILE).exists():
        with closing(allowance.Allowance(register.ledger, job="", model_job="")) as counts:
            rows = [(*row, "online") for row in counts.scored()]
    return pl.DataFrame(rows, schema=_PEOPLE, orient="row")


def _scored_in_batches(folder: Path, jobs: Sequence[_Job]) -> Iterator[pl.DataFrame]:
    for job in jobs:
        if (path := folder / "jobs" / job.offer["job"] / folders.SCORED).is_file():
            constants = {"day": job.offer["time"][:10], "scores": 1, "job": job.offer["job"]}
            ids = pl.read_csv(path, infer_schema=False)
            yield ids.with_columns(pl.lit(value, _PEOPLE[key]).alias(key) for key, value in constants.items()).select(
                *_PEOPLE
            )
