"""The study that an offer belongs to, and what this site's approval of it allows."""

import hmac
import math
from collections.abc import Mapping
from contextlib import closing

from pydantic import ValidationError

from colonnade_client.site.allowance import Allowance
from colonnade_client.site.lock import Lock, reading_digest
from colonnade_client.site.site import Site
from colonnade_client.site.tables import read_own
from colonnade_common.alignment.linkage.scheme import matched_by
from colonnade_common.data.tables import Table
from colonnade_common.errors import PolicyError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.interruption import in_thread
from colonnade_common.jobs.account import shown_to_others
from colonnade_common.jobs.register import Filed, StudyRecord
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.showing import SiteRules
from colonnade_common.jobs.study import MAX_SERIES, Proposal, today
from colonnade_common.jobs.terms import Terms
from colonnade_common.jobs.wording import amount
from colonnade_common.link.link import Link
from colonnade_common.models.plan import MAX_ROWS
from colonnade_common.seeds import derive
from colonnade_common.wire.job_pb2 import Grant, Offer, Verdict
from colonnade_common.wire.session_pb2 import Limits


class Study:
    """Under `approve = "all"` it is `automatic`: it needs no approval, and has no lock and no limits."""

    def __init__(
        self, site: Site, settings: ClientSettings, offer: Offer, request: Request, link: Link, *, asked_by: str
    ) -> None:
        try:
            self.proposal = proposal = Proposal.model_validate_json(offer.proposal)
        except ValidationError:
            raise link.violation("a proposal that this release does not allow") from None
        if proposal.link != sorted(settings.link):
            raise PolicyError(
                f"refuses the job: the server matches people by {matched_by(proposal.link)}, and this site "
                f"{'by other fields' if proposal.link and settings.link else 'does not'}. "
                "Give `link` the same roles at every party."
            )
        self.automatic = settings.policy.approve == "all"
        if request.is_statistic and not (proposal.describes or self.automatic):
            raise link.violation("a job that its proposal leaves out")
        self._site, self._settings, self._offer, self._request = site, settings, offer, request
        # A model stays with the study that trained it, so that withdrawing that study ends its scoring.
        trained_in = (record.name for record in site.register.studies().values() if offer.model_job in record.jobs)
        self.name = next(trained_in, proposal.name)
        standing = self.record.standing(offer.model_job)
        rules = SiteRules(settings.policy.max_bits_per_row, settings.policy.publish)
        asked = Terms.of(proposal, request, asked_by=asked_by, model_job=offer.model_job, standing=standing, site=rules)
        self.asked = (
            asked
            if request.scores
            else asked.model_copy(update={"site_settings": reading_digest(settings, request.judged)})
        )
        self.show_owners, self.show_cohort = asked.show_owners, asked.show_cohort
        self._changed = False

    @property
    def record(self) -> StudyRecord:
        return self._site.register.study(self.name)

    @property
    def approval(self) -> Filed | None:
        return None if self.automatic else self.record.in_force(self._offer.model_job)

    @property
    def seed(self) -> int | None:
        """The same for each of the study's jobs, so that this site's steps and encoder are too."""
        return derive(0, "seed", lock.secret) if (lock := self._lock) else None

    @property
    def opens_scores(self) -> bool:
        """Whether training may open the test rows' scores. An open job cannot judge them otherwise."""
        return self.automatic or self._request.protocol is not None

    @property
    def due(self) -> Terms | None:
        """What the site would have to approve first."""
        return None if self.automatic and not self.record.withdrawn else self.record.due(self.asked)

    @property
    def bits_approved(self) -> float | None:
        """What the other parties may be shown in the whole study, if there is a limit."""
        if not (approval := self.approval) or self._request.protocol:
            return None
        return math.inf if (bits := approval.terms.shown["server"].bits) is None else bits

    @property
    def decisions_approved(self) -> float:
        return self.approval.terms.decisions if self.approval else 0

    @property
    def bits_used(self) -> float:
        """What the other parties have been shown in this study."""
        return shown_to_others(self._site.name, self.record.bits_used)

    def is_spent(self, part: str) -> bool:
        return f"{self._offer.digest}/{part}" in self.record.spent

    def spend(self, part: str, bits: Mapping[str, float]) -> None:
        """Record, before they are opened, the bits that one `part` of the job shows each party. A repeat is free."""
        self._site.register.spend(self.name, job=self._offer.job, digest=f"{self._offer.digest}/{part}", bits=bits)

    def verdict(self) -> Verdict:
        if not self.record.withdrawn and (terms := self.due) and (declined := self.record.declining(terms)):
            return Verdict(state="STATE_DECLINED", name=self.name, reason=declined["reason"])
        if self.record.withdrawn or self.due:
            return Verdict(state="STATE_WITHDRAWN" if self.record.withdrawn else "STATE_PENDING", name=self.name)
        if not (approval := self.approval):
            return Verdict(state="STATE_AUTOMATIC", name=self.name)
        verdict = Verdict(
            state="STATE_APPROVED", name=self.name, until=str(approval.terms.until), approval=approval.entry["digest"]
        )
        if lock := self._lock:
            verdict.lock, verdict.inputs = lock.name, self.inputs
        return verdict

    @property
    def inputs(self) -> str:
        """The same whenever this site brings the same to a job. It is empty if that is not sure, as under noise."""
        defences = self._request.privacy, self._settings.privacy
        if not (lock := self._lock) or any(own.code_epsilon or own.bin_epsilon for own in defences):
            return ""
        if self._settings.custom_encoder:  # the lock holds its cells, and not the code or the files that it reads
            return ""
        settings = self._settings.model_dump_json(exclude={"data", "predict_data"}, exclude_unset=True)
        return hmac.digest(lock.secret.encode(), (lock.cells + lock.signals + settings).encode(), "sha256").hex()

    def check_dates(self) -> None:
        if not self.automatic and self.asked.until < today():
            raise PolicyError(f'refuses the study "{self.name}", which ended on {self.asked.until}. Raise study.until.')

    def check_model(self) -> None:
        judged = self._request.judged
        for record in (own for own in self._site.register.studies().values() if judged in own.jobs and own.withdrawn):
            raise PolicyError(f'has withdrawn from the study "{record.name}", which trained this model.')

    def check(self) -> None:
        """Refuse a job that is not approved, or no longer. This holds for as long as it runs."""
        if self.record.withdrawn:
            raise PolicyError(f'has withdrawn from the study "{self.name}".')
        self.check_model()
        self.check_dates()
        if self.due:
            raise PolicyError(f'has not approved this job of the study "{self.name}". Run it again to propose it.')
        jobs, offer = self.record.jobs, self._offer
        if (approval := self.approval) and not self._request.scores and offer.job not in jobs:
            is_new = (in_series := list(jobs.values()).count(offer.series)) == 0
            if in_series >= MAX_SERIES or self.record.jobs_used + is_new > approval.terms.jobs:
                most = amount(approval.terms.jobs, "job")
                raise PolicyError(
                    f'has served the {most} that it approved for the study "{self.name}". '
                    "Raise study.jobs to ask for more."
                )

    def admit(self) -> Grant:
        """Call this as the job is accepted. The IDs of a batch are counted before the server can learn of any."""
        self.check()
        if self._request.kind == "predict":
            with closing(self.allowance()) as allowance:
                if not allowance.try_list(self._offer.ids, self.scores_a_day):
                    raise PolicyError(
                        f"refuses these IDs: with those tried today, they are more than the {self.scores_a_day:,} a "
                        "day that it approved. Wait until tomorrow (UTC), or raise study.scores_a_day to ask for more."
                    )
        return Grant(
            scores=self.opens_scores,
            show_owners=self.show_owners,
            show_cohort=self.show_cohort,
            bits_approved=self.bits_approved,
            bits_used=self.bits_used,
            bits_per_row=self._settings.policy.max_bits_per_row,
            changed=self._changed,
            rare_rows=min(self._settings.policy.rare_rows, MAX_ROWS) * bool(self._request.judged),
        )

    def allowance(self) -> Allowance:
        return Allowance(self._site.ledger, job=self._offer.job, model_job=self._offer.model_job)

    @property
    def scores_a_day(self) -> int | None:
        if self.automatic:
            return None
        return approval.terms.scores_a_day if (approval := self.approval) else 0

    @property
    def limits(self) -> Limits:
        """What the helper is to hold the server to."""
        if self._request.scores:
            return Limits(most_ids=None if self.automatic else self._offer.ids)
        policy = self._settings.policy
        if self.automatic:
            return Limits(min_rows=policy.min_rows)
        return Limits(most_ids=self.asked.rows, min_rows=policy.min_rows, min_match=policy.min_match)

    async def read_table(self) -> Table:
        site, judged = self._site, self._site.job_folder(self._request.judged) if self._request.judged else None
        if self.automatic:
            return await in_thread(read_own, self._settings, site.name, judged)
        self.check()
        assert self._lock is not None
        table, self._changed = await in_thread(self._lock.read, site.register, self._settings, site.name, judged)
        return table

    @property
    def _lock(self) -> Lock | None:
        return Lock(**approval.entry["lock"]) if (approval := self.approval) and "lock" in approval.entry else None
