"""Counting the bits that a study's programs show. A party's limit bounds what all the others are shown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from colonnade_common.config.links import SERVER
from colonnade_common.models.spec import INFORMATION, LOSS, QUARTILES, SCORES, STOP, SURVIVAL_CURVES
from colonnade_common.shares.disclosure import EVERYONE
from colonnade_common.tasks.spec import ADDED, CURVES, RELIANCE

if TYPE_CHECKING:
    from colonnade_common.programs.program import Program

AT_CLIENT, AT_SERVER = 8.0, 0.5  # the default limits, in bits for each row of the cohort
DECISIONS = "everyone as decisions"  # in a ledger, in place of a party. No limit for each row counts them.

# What a job leaves out before it is refused, the most useful first.
OPTIONAL = {
    SURVIVAL_CURVES.what: "the survival curves",
    QUARTILES.what: "the medians and quartiles",
    INFORMATION.what: "the information values",
    LOSS.what: "the learning curve",
    CURVES.what: "the report's curves",
    RELIANCE.what: "the reliance on each client",
    ADDED.what: "the intervals of what the clients add",
}


class Book(Protocol):
    """A study's record in a ledger, as one job sees it."""

    def is_spent(self, part: str) -> bool: ...
    def spend(self, part: str, bits: Mapping[str, float]) -> None: ...


def shown_to_others(party: str, bits: Mapping[str, float]) -> float:
    return sum(count for reader, count in bits.items() if reader not in (party, DECISIONS))


class _Part(NamedTuple):
    to: str
    kind: str
    reader: str  # as a ledger has it
    bits: int


class Account:
    """`used` has, for each party whose limit matters here, what the others have been shown. A repeat costs nothing."""

    def __init__(self, book: Book | None, used: Mapping[str, float]) -> None:
        self._book, self.used = book, dict(used)
        self._runs = Counter[str]()
        self._promised: list[Program[Any, Any, Any]] = []

    def promise(self, *plans: "Program[Any, Any, Any]") -> None:
        """Count these in each `cost` until they are spent, since others may be planned before they run."""
        self._promised += plans

    def _due(self, plan: "Program[Any, Any, Any]", ahead: int = 0) -> dict[str, _Part]:
        """Return each part that is not yet paid for, of such a program with so many `ahead` of it.

        A repeat may plan figures that a limit left out before. So a part is named by whose they are, and by its size.
        """
        name, due = type(plan).__name__.lower(), {}
        for publisher, shown in plan.bits_by_publisher.items():
            for (to, kind), bits in shown.items():
                for reader in [DECISIONS] if kind == STOP.what else plan.parties if to == EVERYONE else [to]:
                    part = f"{name} {self._runs[name] + ahead}/{kind}/{to}/{reader}/{publisher}/{bits}"
                    # No limit holds where scores are opened, and a ledger counts them as rows.
                    if kind != SCORES.what and not (self._book and self._book.is_spent(part)):
                        due[part] = _Part(to, kind, reader, bits)
        return due

    def cost(self, plans: Sequence["Program[Any, Any, Any]"]) -> dict[str, float]:
        """Return what the promised programs and these would add to `used`, and to the `DECISIONS`."""
        added, ahead = defaultdict[str, float](float), Counter[type]()
        for plan in (*self._promised, *plans):
            for party, bits in self._charges(plan, self._due(plan, ahead[type(plan)]).values()).items():
                added[party] += bits
            ahead[type(plan)] += 1
        return added

    def _charges(self, plan: "Program[Any, Any, Any]", parts: Iterable[_Part]) -> dict[str, float]:
        shown = Counter[str]()
        for part in parts:
            shown[part.reader] += part.bits
        return {DECISIONS: shown[DECISIONS]} | {party: shown_to_others(party, shown) for party in plan.parties}

    def spend(self, plan: "Program[Any, Any, Any]") -> dict[str, _Part]:
        """Call this before the program runs, so that no kill loses its bits. Return what it has reserved."""
        reserved = self._due(plan)
        self._runs[type(plan).__name__.lower()] += 1
        if type(plan) in (kinds := [type(other) for other in self._promised]):
            del self._promised[kinds.index(type(plan))]
        self._enter(plan, reserved)
        return reserved

    def settle(
        self, plan: "Program[Any, Any, Any]", reserved: Mapping[str, _Part], unused: Mapping[tuple[str, str], int]
    ) -> None:
        """Give back what the program has not opened, such as the losses of iterations that it did not need."""
        # All that was opened is laid to the parts that this run paid for.
        announced, laid, refunds = plan.bits, Counter[tuple[str, str, str]](), {}
        for name, part in reserved.items():
            to, kind, reader, bits = part
            opened = min(announced[to, kind] - unused.get((to, kind), 0) - laid[to, kind, reader], bits)
            laid[to, kind, reader] += opened
            if opened < bits:
                refunds[f"{name}/unused"] = part._replace(bits=opened - bits)
        self._enter(plan, refunds)

    def _enter(self, plan: "Program[Any, Any, Any]", parts: Mapping[str, _Part]) -> None:
        for name, part in parts.items() if self._book else ():
            assert self._book is not None
            self._book.spend(name, {part.reader: part.bits})
        for party, bits_added in self._charges(plan, parts.values()).items():
            if party in self.used:
                self.used[party] += bits_added


def left_out_notes(left_out: Mapping[str, str]) -> dict[str, str]:
    """Return a sentence for each party whose limit has left something out."""
    by_party = defaultdict(list)
    for name, party in left_out.items():
        by_party[party].append(OPTIONAL.get(name, f"the {name}"))
    return {
        party: f"This job left out {_listed(names)}, since {whose(party)} on bits has no room for that."
        for party, names in by_party.items()
        if party
    }


def whose(party: str) -> str:
    return "the server's limit" if party == SERVER else f"the limit of {party}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
