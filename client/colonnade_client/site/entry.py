"""What the ledger says of one attempt at a job: the decision, and then how it ended."""

import asyncio
from typing import Any

from colonnade_client import metrics
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ColonnadeError, LinkLostError, PolicyError, explained
from colonnade_common.jobs.request import Request
from colonnade_common.link.link import Link
from colonnade_common.link.traffic import summarise
from colonnade_common.shares.disclosure import Disclosures, in_words
from colonnade_common.storage.ledger import Ledger
from colonnade_common.wire.job_pb2 import Offer


class JobEntry:
    def __init__(self, ledger: Ledger, offer: Offer, link: Link, *, asked_by: str) -> None:
        self.links = [link]
        self.rows = 0  # that this site brings to the job
        self.rows_are_known = True  # to be the shared ones; otherwise any of them may have been used
        self.train_rows = self.scored_rows = 0  # of those; a row is scored if its score or embedding is opened
        self.disclosures = Disclosures(())
        self._ledger, self._offer, self.asked_by = ledger, offer, asked_by
        self._decided = False
        self.asked: dict[str, Any] = {}
        self.study: str | None = None  # its name

    def decide(self, decision: str, request: Request | None) -> None:
        asked = request.model_dump(mode="json", exclude={"unset"}) if request else {}
        if request:
            asked["opens"] = {role: in_words(request.openings, role) for role in (SERVER, "client", HELPER)}
        offer, asked = self._offer, asked | ({"study": self.study} if self.study else {})
        asked |= {"person": offer.person} if offer.person else {}
        counted = {"model_job": offer.model_job} if offer.model_job else {"series": offer.series}
        tried = {"ids_tried": offer.ids} if offer.ids and decision == "accepted" else {}
        self.asked = {"asked_by": self.asked_by, **asked}
        self._ledger.append(
            "offer", job=offer.job, asked_by=self.asked_by, decision=decision, **asked, **counted, **tried
        )
        self._decided = True

    def end(self, request: Request | None, error: BaseException | None) -> str:
        """Record the outcome, and return it as a word."""
        status = "finished" if error is None else "failed"
        if isinstance(error, LinkLostError | asyncio.CancelledError):
            status = "interrupted"
        elif isinstance(error, PolicyError) and error is not self.links[0].failure:
            status = "refused"
        if not self._decided:
            self.decide(status, request)
        flows = [flow for link in self.links for flow in link.flows()]
        sent = sum(flow.payload_bytes for flow in flows if flow.sender == self.links[0].local)
        received = sum(flow.payload_bytes for flow in flows) - sent
        metrics.JOBS.labels(request.kind if request else "unknown", status).inc()
        metrics.BYTES.labels("sent").inc(sent)
        metrics.BYTES.labels("received").inc(received)
        self._ledger.append(
            "end",
            job=self._offer.job,
            status=status,
            reason=str(explained(error)) if isinstance(error, ColonnadeError | OSError) else None,
            rows=self.rows,
            rows_are_known=self.rows_are_known,
            train_rows=self.train_rows,
            scored_rows=self.scored_rows,
            opened=self.disclosures.summary(),
            bytes_sent=sent,
            bytes_received=received,
        )
        return status

    def wire(self) -> dict[str, Any]:
        return summarise((flow for link in self.links for flow in link.flows()), rounds=self.links[0].meter.rounds)
