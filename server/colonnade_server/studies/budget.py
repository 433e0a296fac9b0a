"""Keeping a job within each party's limit on bits. It leaves out optional figures before it is refused."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from colonnade_common.config.links import SERVER
from colonnade_common.errors import PolicyError
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.account import (
    AT_CLIENT,
    AT_SERVER,
    OPTIONAL,
    Account,
    left_out_notes,
    shown_to_others,
    whose,
)
from colonnade_common.models.plan import LearningPlan
from colonnade_common.programs.program import Program
from colonnade_server.studies.study import Study

log = logging.getLogger(__name__)

AnyProgram = Program[Any, Any, Any]
P = TypeVar("P", bound=AnyProgram)
_SITE_REMEDY = "Its site can raise policy.max_bits_per_row."
_SERVER_REMEDY = (
    "These bits are about the labels. To show more, raise max_bits_per_row under [server.policy], "
    "or set accept_label_exposure under [select] or [linear]."
)


class _BeyondError(Exception):
    def __init__(self, party: str, bits: float) -> None:
        self.party, self.bits = party, bits


@dataclass(frozen=True)
class _Limits:
    account: Account
    most: Mapping[str, float]

    def left(self, party: str) -> str:
        return f"{max(self.most[party] - self.account.used[party], 0):,.0f} of its {self.most[party]:,.0f} bits"

    def fitted(self, plan: P, programs: Callable[[P], Sequence[AnyProgram]], reserve: float) -> P:
        """Start from what is required, and add each optional figure for which every limit has room."""

        def cost(left_out: Mapping[str, str]) -> Mapping[str, float]:
            return self.account.cost(programs(_without(plan, left_out)))

        def passed(bits: Mapping[str, float], before: Mapping[str, float]) -> Iterator[str]:
            for party, most in self.most.items():
                later = reserve * (party != SERVER)
                if bits.get(party, 0) > before.get(party, 0) and self.account.used[party] + bits[party] + later > most:
                    yield party

        if not any(passed(cost({}), {})):
            return plan
        left_out = dict.fromkeys(_optional(plan), "")
        if party := next(passed(so_far := cost(left_out), {}), None):
            raise _BeyondError(party, so_far[party] + reserve * (party != SERVER))
        for name in list(left_out):
            fewer = {other: party for other, party in left_out.items() if other != name}
            if party := next(passed(bits := cost(fewer), so_far), None):
                left_out[name] = party
            else:
                left_out, so_far = fewer, bits
        return _without(plan, left_out)


def _optional(plan: AnyProgram) -> list[str]:
    if not isinstance(plan, LearningPlan):
        return [name for name in OPTIONAL if name not in plan.left_out]
    narrowest = sorted(plan.parties[1:], key=plan.columns.__getitem__)
    return [
        *[_own(plan, SERVER)] * (SERVER in plan.shown),
        *(_published(party) for party in narrowest if party in plan.published),
        *(_own(plan, party) for party in narrowest if party in plan.shown),
        *(name for name in OPTIONAL if name not in plan.left_out),
    ]


def _own(plan: LearningPlan, party: str) -> str:
    return f"{plan.own_figures} for {'the ' * (party == SERVER)}{party}"


def _published(party: str) -> str:
    return f"figures that {party} publishes"


def _without(plan: P, left_out: Mapping[str, str]) -> P:
    changes: dict[str, Any] = {"left_out": {**plan.left_out, **left_out}}
    if isinstance(plan, LearningPlan):
        changes["shown"] = [party for party in plan.shown if _own(plan, party) not in left_out]
        changes["published"] = [party for party in plan.published if _published(party) not in left_out]
    return plan.model_copy(update=changes)


class Budget:
    """Of one attempt at a job, on a cohort of so many `people`, of whom each client has `held` some."""

    def __init__(self, config: Federation, study: Study, *, people: int, held: Mapping[str, int]) -> None:
        self._people, self._left_out = people, dict[str, str]()
        rows = {name: max(held[name], 1) for name in study.grants}
        most = {
            name: min(grant.bits_per_row * rows[name], grant.bits_approved)
            for name, grant in study.grants.items()
            if grant.HasField("bits_approved")
        }
        most[SERVER] = math.inf if config.bits_per_row is None else config.bits_per_row * people
        used = {name: grant.bits_used for name, grant in study.grants.items()}
        self.account = Account(study, used | {SERVER: shown_to_others(SERVER, study.record.bits_used)})
        self._limits = _Limits(self.account, most)
        # Where no site has a limit, the default ones are followed on paper.
        usual = {name: AT_CLIENT * count for name, count in rows.items()}
        usual[SERVER] = math.inf if config.exposes_labels else AT_SERVER * people
        is_trial = not (study.limiting or config.protocol)
        self._usual = _Limits(Account(None, dict.fromkeys(usual, 0)), usual) if is_trial else None
        self._usually_left_out: dict[str, str] = {}
        self._usually_refused = ""

    def afford(self, plan: P, then: Callable[[P], AnyProgram] | None = None, *, reserve: float = 0) -> P:
        """Return `plan` with what the limits have room for, beside the program that `then` follows, and a `reserve`."""

        def programs(own: P) -> list[AnyProgram]:
            return [own, then(own)] if then else [own]

        plan = plan.model_copy(update={"people": self._people})
        if self._usual and not self._usually_refused:
            self._follow_on_paper(self._usual, plan, programs, reserve)
        try:
            plan = self._limits.fitted(plan, programs, reserve)
        except _BeyondError as beyond:
            reason = (
                f"this job must show {'the clients' if beyond.party == SERVER else 'the others'} {beyond.bits:,.0f} "
                f"bits, and {whose(beyond.party)} has {self._limits.left(beyond.party)} left for this study."
            )
            raise PolicyError(f"{reason} {_remedy(beyond.party)}", public=f"refuses to go on: {reason}") from None
        return plan

    def _follow_on_paper(
        self, usual: _Limits, plan: P, programs: Callable[[P], Sequence[AnyProgram]], reserve: float
    ) -> None:
        try:
            fitted = usual.fitted(plan, programs, reserve)
        except _BeyondError as beyond:
            room = f"{whose(beyond.party)} would have {usual.left(beyond.party)} left"
            self._usually_refused = f"it must show {beyond.bits:,.0f} bits, and {room}"
            return
        self._usually_left_out |= {name: party for name, party in fitted.left_out.items() if party}
        for program in programs(fitted):
            usual.account.spend(program)

    def note(self, left_out: Mapping[str, str]) -> None:
        self._left_out |= {name: party for name, party in left_out.items() if party}

    def notes(self) -> list[str]:
        """Call this once all programs have run, since it says what then remains."""
        notes = [
            f"{sentence} For this study it has {self._limits.left(party)} left. {_remedy(party)}"
            for party, sentence in left_out_notes(self._left_out).items()
        ]
        for note in notes:
            log.warning("%s", note)
        return notes

    def summary(self) -> dict[str, Any]:
        """Return the entries of `study` in the summary, and say in a trial where real sites' limits would act."""
        limits = self._limits
        entries: dict[str, Any] = {
            "bits": {
                party: {"used": used, "limit": most if (most := limits.most.get(party, math.inf)) < math.inf else None}
                for party, used in limits.account.used.items()
            }
        }
        if self._usual:
            entries["at_real_sites"] = self._on_paper(self._usual)
            log.info("%s", entries["at_real_sites"])
        return entries

    def _on_paper(self, usual: _Limits) -> str:
        if self._usually_refused:
            return f"With default policies, this job would be refused: {self._usually_refused}."
        party = max(usual.most, key=lambda name: (name != SERVER, usual.account.used[name] / usual.most[name]))
        said = (
            f"With default policies, this job would use at most {usual.account.used[party]:,.0f} of the "
            f"{usual.most[party]:,.0f} bits that {party} allows a study."
        )
        notes = left_out_notes(self._usually_left_out).values()
        return " ".join([said, *(note.replace("This job left", "It would leave") for note in notes)])


def _remedy(party: str) -> str:
    return _SERVER_REMEDY if party == SERVER else _SITE_REMEDY
