"""A site's decision on what is pending: the text that it is shown, its approval, and its withdrawal."""

import datetime
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from colonnade_client.site.lock import Lock, delete_ended, reading_digest, stamp_of
from colonnade_client.site.tables import read_own
from colonnade_common.data.events import describe, describe_rows
from colonnade_common.data.tables import Table
from colonnade_common.errors import ConfigError
from colonnade_common.federation.loading import load_config
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.federation.schema import require
from colonnade_common.jobs.register import TRAINING, Filed, Register, StudyRecord
from colonnade_common.jobs.study import MAX_REASON, today
from colonnade_common.jobs.terms import Terms
from colonnade_common.jobs.wording import Text, amount, in_words, printable

_YEAR = datetime.timedelta(365)
_COLLEAGUES = "Its other analysts may run jobs under this approval too, and the ledger names each"
_ANY_DATE = (
    "The server may score a person as of any date, which this site is not told. Scores for two dates show whether "
    "the person's columns changed between them"
)


@dataclass(frozen=True)
class Review:
    """One pending proposal, as the site is shown it. Approving it binds this text, and locks this table."""

    name: str
    terms: Terms
    text: Text
    before: Text | None  # of the approval that it revises
    details: dict[str, object]  # for the ledger
    table: tuple[Lock, Table] | None = None
    needs_force: bool = False

    @classmethod
    def of(cls, register: Register, record: StudyRecord, filed: Filed, site: ClientSettings | None = None) -> Self:
        """The site's settings are by default those in the file that its client runs with."""
        terms, approved = filed.terms, record.in_force(filed.terms.model_job)
        before = approved.entry["text"] if approved else None
        person = [
            f"{printable(name)}, as the server says. {_COLLEAGUES}" for name in [filed.entry.get("person")] if name
        ]
        origin: Text = {"Asked by": [], "Submitted by": person} if person else {}
        if terms.model_job:
            outputs, columns = filed.entry["outputs"], filed.entry["columns"]
            total = outputs + _outputs_of_other_models(register, terms.model_job)
            text = origin | in_words(terms) | {"What scores give away": _equations(outputs, total, columns)}
            text["What scores give away"] += [_ANY_DATE] * filed.entry.get("by_period", False)
            details = {"answers": filed.digest, "outputs": outputs, "columns": columns}
            return cls(record.name, terms, text, before, details, needs_force=total > 1 and 2 * total >= columns)
        party, site = filed.entry["party"], site or _settings(filed)
        terms, table = terms.model_copy(update={"site_settings": reading_digest(site, terms.judged)}), None
        if approved and approved.terms.site_settings == terms.site_settings:
            lock = Lock(**approved.entry["lock"])
        else:
            locks = [Lock(**earlier.entry["lock"]) for earlier in record.approvals if "lock" in earlier.entry]
            judged = Path(filed.entry["model_folder"]) if terms.judged else None
            file, read = stamp_of(site, judged), read_own(site, party, judged)
            table = (lock := Lock.of(read, site, file, locks[-1] if locks else None)), read
        text = origin | in_words(terms) | {"This site brings": _brought(lock, site, terms)}
        return cls(
            record.name, terms, text, before, {"answers": filed.digest, "lock": lock.model_dump(mode="json")}, table
        )

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.name, self.text]).encode()).hexdigest()

    def approve(self, register: Register, *, by: str) -> None:
        if self.table:
            self.table[0].keep(self.table[1], register)
        details = {"by": by, "digest": self.digest, "text": self.text, "forced": self.needs_force, **self.details}
        register.file("approved", self.name, self.terms, **details)
        delete_ended(register)

    def decline(self, register: Register, *, by: str, reason: str) -> None:
        """Jobs that ask for these very terms fail with the `reason`. What was approved before stays in force."""
        if not 0 < len(reason := " ".join(reason.split())) <= MAX_REASON:
            raise ConfigError(f"give a reason of up to {MAX_REASON} characters. The server is shown it.")
        terms = self.details["answers"]
        register.ledger.append(
            "declined", study=self.name, by=by, reason=reason, digest=self.digest, text=self.text, answers=terms
        )


def approve_pending(register: Register, name: str, site: ClientSettings) -> None:
    """In a trial one person holds every table, and so approves whatever is proposed."""
    for filed in list((record := register.study(name)).pending.values()):
        Review.of(register, record, filed, site).approve(register, by="a trial")


def withdraw(register: Register, name: str, *, by: str) -> None:
    """A running job sees this within a second."""
    register.ledger.append("withdrawn", study=name, by=by)
    delete_ended(register)


def _settings(filed: Filed) -> ClientSettings:
    party, file = filed.entry["party"], filed.entry["file"]
    if not file or party not in (config := load_config(Path(file))).clients:
        raise ConfigError(f"there is no [clients.{party}] in {file or 'any file'}, so there is no table to lock.")
    require(config, f"clients.{party}.{'predict_' * bool(filed.terms.judged)}data", f"clients.{party}.id")
    return config.clients[party]


def _brought(lock: Lock, site: ClientSettings, terms: Terms) -> list[str]:
    held = f"The events of {amount(lock.rows, 'ID')}" if site.when else amount(lock.rows, "row")
    return [
        f"{held}, locked on approval, with the code {lock.cells[:8]}",
        *([describe_rows(site, terms.years)] if site.when else []),
        f"Columns that take part: {printable(', '.join(lock.columns))}",
        *(printable(f"{name} is the {describe(summary, site)}") for name, summary in site.columns.items()),
        *[f"Columns to link by: {printable(', '.join(site.link.values()))}"] * bool(site.link),
        *[f"Left out: {printable(', '.join(site.exclude))}"] * bool(site.exclude),
        *[f"Never features, but `evaluate` may divide by: {printable(', '.join(site.audit_only))}"]
        * bool(site.audit_only),
        "Its policy publishes the names and figures of its columns to the server"
        if site.policy.publish
        else "The names and figures of its columns are not published",
    ]


def _outputs_of_other_models(register: Register, model_job: str) -> int:
    """Count each model that could score within the last year, even if its study was withdrawn since."""
    outputs = {
        filed.terms.model_job: filed.entry["outputs"]
        for record in register.studies().values()
        for filed in record.approvals
        if filed.terms.model_job not in (TRAINING, model_job) and filed.terms.until > today() - _YEAR
    }
    return int(sum(outputs.values()))


def _equations(outputs: int, total: int, columns: int) -> list[str]:
    return [
        "Each output of each model is one more equation in a scored person's row",
        f"This model has {amount(outputs, 'output')}. With those of the last year that makes {total:,}, "
        f"beside the {amount(columns, 'column')} that it reads at this site",
    ]
