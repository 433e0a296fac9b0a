"""The site's limit on what selection shows the server, summed over jobs in its ledger.

A question is one vector by which this table's columns are multiplied, so it gives one linear equation about each
column. It is known by the training rows and by its owner's tag, and counts once however often it is asked.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

from colonnade_client.site.ledger import Ledger
from colonnade_common.errors import DataError, PolicyError

EVENT = "disclosure"
# Screens against classes pass whatever the limit, but a label of very many classes, or very many splits of the rows,
# would give the columns away. So they have this ceiling, as a share of the training rows.
CLASS_SCREEN_CEILING = 0.25


class Disclosure:
    """What the server has learnt of one table. Earlier jobs count if their table had this name or these columns."""

    def __init__(
        self, ledger: Ledger, *, job: str, table: str, columns: Iterable[str], ids: Sequence[str], limit: float
    ) -> None:
        self._ledger, self._job, self._limit = ledger, job, limit
        self._table, self._columns = table, _digest(sorted(columns))
        self._rows, self._ids = len(ids), _digest(ids)
        self._answered: set[str] = set()
        self._class_screens: set[str] = set()
        for entry in ledger.entries(EVENT):
            try:
                if entry["table"] == self._table or entry["columns"] == self._columns:
                    self._note(entry["stage"], entry["questions"])
            except (KeyError, TypeError):
                raise DataError(f'a "{EVENT}" entry of {ledger.path} is damaged. Restore or remove it.') from None

    @property
    def room(self) -> int:
        """How many new questions the limit allows."""
        return max(self._share(self._limit) - len(self._answered), 0)

    def allows(self, tags: Sequence[bytes]) -> bool:
        return len(self._new(tags)) <= self.room

    def record_screen(self, tags: Sequence[bytes], *, classes: bool) -> None:
        """Write the screen to the ledger, or refuse it."""
        new = self._new(tags)
        exempt = classes and len(self._class_screens) + len(new) <= max(self._share(CLASS_SCREEN_CEILING), 1)
        if len(new) > self.room and not exempt:
            raise PolicyError(
                f"the screen would bring what selection has shown of this table to {len(self._answered) + len(new)} "
                f"equations a column, and max_disclosure = {self._limit:g} allows {self._share(self._limit)} on "
                f"{self._rows:,} training rows. Repeat an earlier job's seed and labels, remove [select], "
                "or ask the site to raise max_disclosure in its policy."
            )
        self._record("class screen" if classes else "screen", new)

    def record_elimination(self, tags: Sequence[bytes]) -> None:
        """Write an elimination that the limit `allows` to the ledger."""
        self._record("elimination", self._new(tags))

    def _record(self, stage: str, questions: list[str]) -> None:
        self._note(stage, questions)
        self._ledger.append(
            EVENT,
            job=self._job,
            stage=stage,
            table=self._table,
            rows=self._rows,
            new=len(questions),
            total=len(self._answered),
            allowed=self._share(self._limit),
            columns=self._columns,
            questions=questions,
        )

    def _note(self, stage: str, questions: list[str]) -> None:
        self._answered.update(questions)
        if stage == "class screen":
            self._class_screens.update(questions)

    def _new(self, tags: Sequence[bytes]) -> list[str]:
        # Within one request every vector counts, even under the same tag.
        copies = Counter(tags).items()
        questions = [_digest([self._ids, tag.hex(), str(copy)]) for tag, count in copies for copy in range(count)]
        return [question for question in questions if question not in self._answered]

    def _share(self, share: float) -> int:
        # Through decimals, because 0.29 × 100 falls short of 29 in binary. No limit is of use past 2³¹.
        return int(Fraction(str(min(share, 2**31 / self._rows))) * self._rows)


def _digest(texts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:24]
