"""Counting the bits that a study's programs show. A party's limit bounds what all the others are shown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from colonnade_common.config.links import SERVER
from colonnade_common.models.spec import LOSS, SCORES, STOP
from colonnade_common.shares.disclosure import EVERYONE
from colonnade_common.tasks.spec import CURVES, RELIANCE

if TYPE_CHECKING:
    from colonnade_common.programs.program import Program

AT_CLIENT, AT_SERVER = 8.0, 0.5  # the default limits, in bits for each row of the cohort
DECISIONS = "everyone as decisions"  # in a ledger, in place of a party. No limit for each row counts them.

# What a job leaves out before it is refused, the most useful first.
OPTIONAL = {
    LOSS.what: "the learning curve",
    CURVES.what: "the report's curves",
    RELIANCE.what: "the reliance on each client",
}


class Book(Protocol):
    """A study's record in a ledger, as one job sees it."""

    def is_spent(self, part: str) -> bool: ...
    def spend(self, part: str, bits: Mapping[str, float]) -> None: ...


def shown_to_others(party: str, bits: Mapping[str, float]) -> float:
    return sum(count for reader, count in bits.items() if reader not in (party, DECISIONS))


class Account:
    """`used` has, for each party whose limit matters here, what the others have been shown. A repeat costs nothing."""

    def __init__(self, book: Book | None, used: Mapping[str, float]) -> None:
        self._book, self.used = book, dict(used)
        self._runs = Counter[str]()
        self._reserved: dict[str, tuple[str, str, int]] = {}

    def _due(self, plan: "Program[Any, Any, Any]") -> dict[str, tuple[str, str, int]]:
        """Return the reader, the kind and the bits of each part of the next such program that is not yet paid for."""
        name, due = type(plan).__name__.lower(), {}
        for (to, kind), bits in plan.bits.items():
            for reader in [DECISIONS] if kind == STOP.what else plan.parties if to == EVERYONE else [to]:
                part = f"{name} {self._runs[name]}/{kind}/{to}/{reader}"
                # No limit holds where scores are opened, and a ledger counts them as rows.
                if kind != SCORES.what and not (self._book and self._book.is_spent(part)):
                    due[part] = reader, kind, bits
        return due

    def cost(self, plans: Sequence["Program[Any, Any, Any]"]) -> dict[str, float]:
        """Return what these programs would add to `used`, and to the `DECISIONS`."""
        added: dict[str, float] = defaultdict(float)
        for plan in plans:
            for party, bits in self._charges(plan, self._due(plan).values()).items():
                added[party] += bits
        return added

    def _charges(self, plan: "Program[Any, Any, Any]", parts: Iterable[tuple[str, str, int]]) -> dict[str, float]:
        shown = Counter[str]()
        for reader, _, bits in parts:
            shown[reader] += bits
        return {DECISIONS: shown[DECISIONS]} | {party: shown_to_others(party, shown) for party in plan.parties}

    def spend(self, plan: "Program[Any, Any, Any]") -> None:
        """Call this before the program runs, so that no kill loses its bits."""
        self._reserved = self._due(plan)
        self._runs[type(plan).__name__.lower()] += 1
        self._enter(plan, self._reserved)

    def settle(self, plan: "Program[Any, Any, Any]", unused: Mapping[tuple[str, str], int]) -> None:
        """Give back what the program has not opened, such as the losses of iterations that it did not need."""
        refunds = {
            f"{part}/unused": (reader, kind, -left)
            for part, (reader, kind, _) in self._reserved.items()
            if (left := unused.get((part.split("/")[2], kind), 0))
        }
        self._enter(plan, refunds)

    def _enter(self, plan: "Program[Any, Any, Any]", parts: Mapping[str, tuple[str, str, int]]) -> None:
        for part, (reader, _, bits) in parts.items() if self._book else ():
            assert self._book is not None
            self._book.spend(part, {reader: bits})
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
