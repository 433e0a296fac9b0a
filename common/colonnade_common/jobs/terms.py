"""What a site is asked to approve: a study's training, or scoring with one model."""

import datetime
from typing import Self

from pydantic import Field

from colonnade_common.config.base import Settings
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.showing import USUAL, Role, Showing, SiteRules, most_decisions, showing
from colonnade_common.jobs.study import DAYS, Proposal, today

# An approval of more of these covers a job that asks for less. Any other term must be as it was approved.
_AT_MOST = "jobs", "decisions", "until", "scores_a_day", "reasons", "show_owners", "show_cohort"
_JUDGING = "Jobs may judge the {} of job {} on the site's table to score. They open no score"
_CODED = {
    "where": "Jobs may take only the rows that meet a condition",
    "by": "Figures may be divided by a column",
    "follow_up": "People may be compared only within strata, or after their entry, by a rule",
}


class Terms(Settings):
    asked_by: str
    purpose: str
    parties: list[str]
    outcome: str
    task: str
    until: datetime.date
    shown: dict[Role, Showing]
    is_open: bool = False
    link: list[str] = Field([])
    # Training
    rows: int = 0
    columns: int = 0
    years: tuple[int, int] | None = None
    table: str = ""
    split: str = ""
    jobs: int = 0
    decisions: int = 0  # their most bits, over all fits
    show_owners: bool = False
    show_cohort: bool = False
    asks: list[str] = Field([])  # in words, what is made of the site's columns, and how rows are chosen
    judged: str = ""  # the job that trained the model which the study evaluates, if it does
    site_settings: str = ""  # a digest of how the site reads its table
    # Scoring
    model_job: str = ""
    model: str = ""
    scores_a_day: int = 0
    reasons: int = 0

    @classmethod
    def of(
        cls,
        proposal: Proposal,
        request: Request,
        *,
        asked_by: str,
        model_job: str,
        standing: "Terms | None",
        site: SiteRules = USUAL,
    ) -> Self:
        """A proposal with no last day keeps that of the `standing` terms, while those last."""
        study, lasting = proposal.study, standing and standing.until >= today() and standing.until
        own: dict[str, object]
        if request.scores:
            most = study.scores_a_day or proposal.rows
            own = {
                "model_job": model_job,
                "model": request.spec.title,
                "scores_a_day": most,
                "reasons": request.reasons,
            }
            is_open = request.protocol is not None
        else:
            training = request if request.kind == "train" else proposal.training
            is_open = bool(training and training.protocol)
            own = {
                **proposal.model_dump(include={"rows", "columns", "years", "table", "split"}),
                **study.model_dump(include={"jobs", "show_owners"}),
                "decisions": most_decisions(study.jobs, training),
                "show_cohort": study.show_cohort or is_open,
                "judged": request.judged,
                "asks": [
                    *[_JUDGING.format(request.spec.title.lower(), request.judged[:8])] * bool(request.judged),
                    *request.asked.in_words(),
                    *(f"{_CODED[key]}, which has the code {code[:8]}" for key, code in proposal.codes.items()),
                ],
            }
        return cls.model_validate(
            {
                **proposal.model_dump(include={"parties", "outcome", "task", "link"}),
                "asked_by": asked_by,
                "purpose": request.purpose,
                "until": study.until or lasting or today() + datetime.timedelta(DAYS),
                "shown": showing(proposal, request, site),
                "is_open": is_open,
                **own,
            }
        )

    def joined(self, asked: Self) -> Self:
        """Return the terms that allow what these do and what is `asked`. They equal these if no revision is due."""
        return asked.model_copy(
            update={
                **{key: max(getattr(self, key), getattr(asked, key)) for key in (*_AT_MOST, "is_open")},
                "parties": list(dict.fromkeys([*self.parties, *asked.parties])),
                "asks": list(dict.fromkeys([*self.asks, *asked.asks])),
                "shown": {role: self.shown[role].joined(shown) for role, shown in asked.shown.items()},
            }
        )
