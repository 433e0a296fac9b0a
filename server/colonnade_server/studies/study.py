"""One job within its study: each client's verdict and grant, and the server's ledger of both."""

import asyncio
import datetime
import logging
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from colonnade_common.arrays import Indices
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ColonnadeError, DataError, LinkLostError, PolicyError, explained
from colonnade_common.federation.policy import Policy
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.register import Filed, Register, StudyRecord
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.study import MAX_REASON, Proposal, StudySettings
from colonnade_common.jobs.terms import Terms
from colonnade_common.jobs.wording import amount, printable
from colonnade_common.link.link import Link, gather
from colonnade_common.shares.disclosure import Disclosures, in_words
from colonnade_common.storage.ledger import LEDGER, Ledger
from colonnade_common.wire.job_pb2 import Grant, Offer, Propose, Verdict
from colonnade_server.labels.table import LabelledTable
from colonnade_server.studies import proposing

log = logging.getLogger(__name__)


class DeclinedError(PolicyError):
    """The message has the site's reason, which is for the server and not for the other clients."""


class Study:
    def __init__(
        self,
        config: Federation,
        proposals: Mapping[str, Proposal],
        requests: Mapping[str, Request],
        offer: Offer,
        register: Register | None = None,
    ) -> None:
        """`offer` has what every client is told alike."""
        self._config, self._proposals, self._requests, self._offer = config, proposals, requests, offer
        self._proposal, self._request = next(iter(proposals.values())), next(iter(requests.values()))
        self.name = self._proposal.name
        self.register = register or register_of(config)
        self.verdicts: dict[str, Verdict] = {}
        self.grants: dict[str, Grant] = {}
        self.notes: list[str] = []
        self._is_offered, self._attempt = False, ""
        self._cohort: Indices | None = None

    @classmethod
    def of_table(
        cls,
        config: Federation,
        labelled: LabelledTable,
        requests: Mapping[str, Request],
        *,
        job: str,
        series: str,
        person: str = "",
        seeds: Sequence[object] = (),
    ) -> Self:
        """`seeds` are all that decides the job's results, beside the server's file and table."""
        proposals, kind = proposing.to_train(config, labelled), next(iter(requests.values())).kind
        if kind == "evaluate":
            alone = {"training": None, "describes": False}
            proposals = {name: own.model_copy(update=alone) for name, own in proposals.items()}
        asked = config.question().model_dump(mode="json", exclude={"job": {"purpose"}, "study": {"jobs", "until"}})
        first = next(iter(proposals.values()))
        digest = proposing.keyed(config, kind, asked, first.parties, first.table, seeds, config.server.reference)
        return cls(config, proposals, requests, Offer(job=job, series=series, digest=digest, person=person))

    @property
    def job(self) -> str:
        return self._offer.job

    @property
    def kind(self) -> str:
        return self._request.kind

    @property
    def record(self) -> StudyRecord:
        return self.register.study(self.name)

    @property
    def opens_scores(self) -> bool:
        return all(grant.scores for grant in self.grants.values())

    @property
    def shifted(self) -> list[str]:
        """The clients whose columns are no longer what the model was trained on."""
        return [name for name, grant in self.grants.items() if grant.shifted]

    @property
    def joins_unseen(self) -> bool:
        return not (self._request.scores or self._request.protocol)

    @property
    def tells_cohort(self) -> bool:
        return not self.joins_unseen or self._config.study.show_cohort

    @property
    def limiting(self) -> list[str]:
        """The clients that hold the job to an approval."""
        return [name for name, verdict in self.verdicts.items() if verdict.state == Verdict.STATE_APPROVED]

    @property
    def digest(self) -> str:
        """The same for a job that is repeated. A client without `inputs` may bring others to each attempt."""
        if not self._offer.digest:
            return ""
        inputs = {name: verdict.inputs or self._attempt for name, verdict in self.verdicts.items()}
        return proposing.keyed(self._config, self._offer.digest, inputs)

    def is_spent(self, part: str) -> bool:
        return f"{self.digest}/{part}" in self.record.spent

    def spend(self, part: str, bits: Mapping[str, float]) -> None:
        """Record, before they are opened, the bits that one `part` of the job shows each party. A repeat is free."""
        self.register.spend(self.name, job=self._offer.job, digest=f"{self.digest}/{part}", bits=bits)

    def offer(self, client: str) -> Offer:
        offer = Offer(
            request=self._requests[client].model_dump_json(), proposal=self._proposals[client].model_dump_json()
        )
        offer.MergeFrom(self._offer)
        offer.digest = self.digest if self.verdicts else ""
        return offer

    async def ask(self, links: Mapping[str, Link]) -> dict[str, str]:
        """Return the clients that have yet to approve, each with the study's name at its site."""

        async def verdict(client: str, link: Link) -> Verdict:
            await link.send(Propose(offer=self.offer(client)))
            found = await link.receive(Verdict)
            try:
                StudySettings(name=found.name, until=found.until or None)
            except ValueError:
                raise link.violation("a verdict that this release does not allow") from None
            return found

        self.verdicts = dict(zip(links, await gather(verdict(*client) for client in links.items()), strict=True))
        self._attempt = secrets.token_hex(16)
        self._file_verdicts()
        return {name: found.name for name, found in self.verdicts.items() if found.state == Verdict.STATE_PENDING}

    def _file_verdicts(self) -> None:
        record, job, model_job = self.record, self._offer.job, self._offer.model_job
        for name, verdict in self.verdicts.items():
            if verdict.state == Verdict.STATE_WITHDRAWN:
                if not record.withdrawn:
                    self.register.ledger.append("withdrawn", study=self.name, by=name)
                raise PolicyError(
                    f'{name} has withdrawn from the study "{verdict.name}". Only its site can approve it again.'
                )
            if verdict.state == Verdict.STATE_DECLINED:
                self._decline(name, record.pending.get(model_job))
            if not model_job and record.locks.get(name) not in (None, "", verdict.lock) and verdict.state:
                raise PolicyError(
                    f'{name} no longer has the table that it locked for the study "{self.name}". '
                    "To go on with another, choose another study.name."
                )
        who = self._config.certificate_name(SERVER)
        asked = Terms.of(
            self._proposal, self._request, asked_by=who, model_job=model_job, standing=record.standing(model_job)
        )
        due, states = record.due(asked), [verdict.state for verdict in self.verdicts.values()]
        if Verdict.STATE_PENDING in states:
            if not record.is_pending(terms := due or record.approved[model_job].terms):
                self.register.file("proposed", self.name, terms, job=job, person=self._offer.person)
        elif due or model_job in record.pending:
            days = [datetime.date.fromisoformat(found.until) for found in self.verdicts.values() if found.until]
            terms = due or record.approved[model_job].terms
            terms = terms.model_copy(update={"until": min(days, default=terms.until)})
            approvals = {name: found.approval[:64] or None for name, found in self.verdicts.items()}
            self.register.file("approved", self.name, terms, job=job, approvals=approvals)

    def _decline(self, client: str, proposed: Filed | None) -> NoReturn:
        reason = printable(self.verdicts[client].reason[:MAX_REASON])
        if proposed and proposed.digest not in self.record.declined:
            self.register.ledger.append("declined", study=self.name, by=client, reason=reason, answers=proposed.digest)
        said = f'{client} has declined what this job asks of the study "{self.name}".'
        raise DeclinedError(f"{said} Its reason: {reason}", public=said)

    def accepted(self, grants: Mapping[str, Grant]) -> None:
        self.grants, self._is_offered = dict(grants), True
        self.notes = [
            f"The table of {name} has changed since its site approved this study, so the job used the locked copy. "
            "To use the new one, choose another study.name."
            for name, grant in grants.items()
            if grant.changed
        ]
        self.notes += [
            f"The columns of {name} have shifted since training. Its own summary says which." for name in self.shifted
        ]
        if (self._request.scores or self._request.judged) and self.shifted != [
            n for n in grants if n in self.record.shifted
        ]:
            flags = {name: grant.shifted for name, grant in grants.items()}
            self.register.ledger.append("shifted", study=self.name, job=self._offer.job, flags=flags)
        for note in self.notes:
            log.warning("%s", note)
        self._file_offer("accepted")
        if self._offer.model_job and not self.limiting and self._request.kind == "predict":
            log.info(
                "With default policies, each site would first be asked to approve this model, for %s a day.",
                amount(self._proposal.study.scores_a_day or self._proposal.rows, "ID"),
            )

    def _file_offer(self, decision: str) -> None:
        offer, request = self._offer, self._request
        self.register.ledger.append(
            "offer",
            job=offer.job,
            study=self.name,
            decision=decision,
            clients=list(self._requests),
            **request.model_dump(mode="json", include={"kind", "model", "protection", "purpose", "reasons"}),
            opens={role: in_words(request.openings, role) for role in (SERVER, "client", HELPER)},
            **({"model_job": offer.model_job} if offer.model_job else {"series": offer.series}),
            **({"person": offer.person} if offer.person else {}),
            **({"ids_tried": offer.ids} if offer.ids and decision == "accepted" else {}),
        )

    def fix(self, cohort: Indices) -> None:
        """Call this once there is a cohort. No later job of the study may meet a client with another table."""
        # A client could drop its link and come back with other IDs, to learn from each cohort's size who is in it.
        if self._cohort is not None and not np.array_equal(cohort, self._cohort):
            message = "the shared rows have changed since this job began."
            raise DataError(f"{message} A client came back with another table.", public=f"found that {message}")
        self._cohort, matched = cohort, len(cohort)
        locks = {name: verdict.lock[:64] for name, verdict in self.verdicts.items()}
        if any(lock and self.record.locks.get(name) != lock for name, lock in locks.items()):
            self.register.ledger.append("fixed", job=self._offer.job, study=self.name, locks=locks, rows=matched)
        if not self.limiting:
            log.info("%s", self._at_real_sites(matched))

    def _at_real_sites(self, matched: int) -> str:
        proposal, policy = self._proposal, Policy()
        said = (
            f'With default policies, each site would first be asked to approve the study "{self.name}": '
            f"{amount(proposal.study.jobs, 'job')} on a list of {amount(proposal.rows, 'ID')}. "
            "`colonnade check` shows the proposal."
        )
        if matched < policy.min_match * proposal.rows:
            return f"{said} The helper would then refuse this list, since under {policy.min_match:.0%} of it match."
        if self._request.kind == "train" and not self._request.protocol:
            said += " No test row's score would be opened, so predictions.csv would have no rows."
        return said

    def end(self, error: BaseException | None, disclosures: Disclosures) -> None:
        """Record how an attempt ended."""
        status = "finished" if error is None else "refused" if isinstance(error, PolicyError) else "failed"
        status = "interrupted" if isinstance(error, LinkLostError | asyncio.CancelledError) else status
        if not self._is_offered:
            self._file_offer(status)
        self._is_offered = False
        reason = str(explained(error)) if isinstance(error, ColonnadeError | OSError) else None
        self.register.ledger.append(
            "end", job=self._offer.job, status=status, reason=reason, opened=disclosures.summary()
        )

    def summary(self) -> dict[str, Any]:
        return {"name": self.name, "jobs": self.record.jobs_used, "approved_by": self.limiting}


def register_of(config: Federation) -> Register:
    return Register(Ledger(proposing.ledger_folder(config) / LEDGER))
