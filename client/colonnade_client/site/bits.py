"""Holding each of the server's plans to what this site has approved, in kind and in bits."""

import logging
from typing import TYPE_CHECKING, Any

from colonnade_client.site.study import Study
from colonnade_common.config.links import SERVER
from colonnade_common.errors import PolicyError
from colonnade_common.federation.policy import Policy
from colonnade_common.jobs.account import DECISIONS, Account, left_out_notes
from colonnade_common.models.plan import JoinedTable, LearningPlan

if TYPE_CHECKING:
    from colonnade_common.programs.program import Program

log = logging.getLogger(__name__)


class BitLimit:
    def __init__(self, name: str, policy: Policy, study: Study) -> None:
        self._name, self._policy, self._study = name, policy, study
        self.account = Account(study, {})
        self._most: float | None = None
        self._left_out: dict[str, str] = {}

    def check(self, plan: "Program[Any, Any, Any]", table: JoinedTable | None) -> None:
        """The server has planned within these same limits, so it meets a refusal only if it has lost count."""
        name, study = self._name, self._study
        if isinstance(plan, LearningPlan):
            if not study.show_owners and set(plan.shown) - {SERVER}:
                raise PolicyError("refuses a plan that shows the clients their figures, which it has not approved.")
            if name in plan.published and not self._policy.publish:
                raise PolicyError("refuses a plan that shows the server its figures, which it does not publish.")
        self._left_out |= {what: party for what, party in plan.left_out.items() if party}
        if study.bits_approved is None:
            return
        rows = min(plan.people, table.people) if table else plan.people
        self._most, cost = min(self._policy.max_bits_per_row * rows, study.bits_approved), self.account.cost([plan])
        # The ledger is read anew, since other jobs of the study may run beside this one.
        if cost[name] and study.bits_used + cost[name] > self._most:
            raise PolicyError(f"refuses to show {cost[name]:,.0f} more bits. {self._remains()}")
        if cost[DECISIONS] and study.record.bits_used[DECISIONS] + cost[DECISIONS] > study.decisions_approved:
            raise PolicyError(
                f"refuses another fit, whose decisions could pass the {study.decisions_approved:,.0f} bits that it "
                "approved for them. Raise study.jobs to ask for more."
            )

    def _remains(self) -> str:
        if self._most is None:
            return "This site has no limit of its own."
        left = max(self._most - self._study.bits_used, 0)
        return f"For this study, {self._name} has {left:,.0f} of its {self._most:,.0f} bits left."

    def notes(self) -> list[str]:
        notes = [f"{sentence} {self._remains()}" for sentence in left_out_notes(self._left_out).values()]
        for note in notes:
            log.warning("%s", note)
        return notes
