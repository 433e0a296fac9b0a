"""What a job may open, and the record of what it did open."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from colonnade_common.arrays import Array
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.shares.grid import Grid

EVERYONE = "everyone"
# A figure about a column in which fewer rows differ from the rest would be about those rows.
RARE_ROWS = 5


@dataclass(frozen=True)
class Opening:
    """One kind of value that leaves the shares. An "owner" is the data party whose columns the value is about."""

    what: str
    to: Literal["everyone", "server", "client", "owner"]
    words: str  # for people; it completes "… learns"
    grid: Grid = field(compare=False)
    in_scoring: bool = False

    def on(self, grid: Grid) -> "Opening":
        """Return the same kind, for values whose range follows from the plan or differs from the usual."""
        return replace(self, grid=grid)

    def reaches(self, party: str) -> bool:
        if self.to in (EVERYONE, "owner"):
            return self.to == EVERYONE or party != EVERYONE
        return party != EVERYONE and (party == SERVER) == (self.to == SERVER)


class Shown(NamedTuple):
    """The most values of one kind that a program opens to one party."""

    to: str
    what: Opening
    values: int

    @property
    def bits(self) -> int:
        return int(self.values) * self.what.grid.bits


class UndeclaredOpeningError(RuntimeError):
    """A program tried to open what its Spec does not declare. That is a bug, and no input can cause it."""


def in_words(openings: Iterable[Opening], party: str) -> list[str]:
    """Return what the server, the helper or a client learns."""
    return [o.words for o in openings if o.to == EVERYONE or (party != HELPER and o.reaches(party))]


# Gets each array that this party learns.
Witness = Callable[[Opening, Array], None]


class Disclosures:
    """Counts the values that a job opens and their bits, at every party, whoever they are for."""

    def __init__(self, declared: Iterable[Opening], witness: Witness | None = None) -> None:
        self.witness = witness
        self._declared = frozenset(declared)
        self._counts: Counter[tuple[str, str]] = Counter()
        self._bits: Counter[tuple[str, str]] = Counter()
        self.unused: Counter[tuple[str, str]] = Counter()  # of the bits that the last program announced
        self._is_held = False

    def for_program(self) -> "Disclosures":
        """Return a view that counts here too, but is held to its own program, since several can run at once."""
        return copy(self)

    @contextmanager
    def held_to(self, bits: Mapping[tuple[str, str], int]) -> Iterator[None]:
        """Refuse to open more than these `bits`, by recipient and kind."""
        self.unused, self._is_held = Counter(bits), True
        try:
            yield
        finally:
            self._is_held = False

    def record(self, what: Opening, *, to: str, values: int) -> None:
        if what not in self._declared or not what.reaches(to):
            raise UndeclaredOpeningError(f'This job does not declare that it opens "{what.what}" to {to}.')
        if self._is_held:
            self.unused[to, what.what] -= values * what.grid.bits
            if self.unused[to, what.what] < 0:
                raise UndeclaredOpeningError(f'This program opens more of "{what.what}" to {to} than it announced.')
        if values:
            self._counts[to, what.what] += values
            self._bits[to, what.what] += values * what.grid.bits

    def values(self, what: Opening) -> int:
        return sum(count for (_, name), count in self._counts.items() if name == what.what)

    def summary(self) -> list[dict[str, Any]]:
        return [
            {"to": to, "what": what, "values": values, "bits": self._bits[to, what]}
            for (to, what), values in self._counts.items()
        ]
