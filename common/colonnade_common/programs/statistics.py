"""Jobs that give figures about each party's own columns, and train no model. The roles run any that is listed here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from colonnade_common.arrays import Floats, Indices
from colonnade_common.models.spec import INFORMATION, QUARTILES, STOP, SURVIVAL_CURVES, TABLE_ONE
from colonnade_common.shares.disclosure import Opening

if TYPE_CHECKING:
    from colonnade_common.models.marking import Marking
    from colonnade_common.programs.figures import Figures
    from colonnade_common.tasks.task import Task


@dataclass(frozen=True)
class Grouping:
    """What the server makes of its labels."""

    marks: Floats  # rows × groups
    titles: list[str]  # a client gets them only if it is shown its figures
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Brought:
    """One party's table."""

    features: Any  # a polars frame
    order: Indices  # the row at each place, or -1 for a place that holds nobody
    marking: "Marking"
    absent_rows: int = 0  # if its last row is that of everyone whom it lacks: how many it stands for
    edges: Mapping[str, Sequence[float]] | None = None  # its own, if the job wants its columns in bins


@dataclass(frozen=True)
class Held:
    own: Any  # what the party puts into the program
    columns: int
    width: int
    key: str  # how to read its figures. A site that publishes sends this to the server.
    binned: int = 0


class Method(Protocol):
    """The module `method` of a statistic's folder."""

    @property
    def Plan(self) -> "type[Figures[Any]]": ...

    def group(self, task: "Task", classes: Sequence[str], labels: Floats) -> Grouping: ...

    def times(self, task: "Task", labels: Floats, groups: int) -> list[float]:
        """Return the times of the survival curves, where the job chooses none."""

    def hold(self, table: Brought) -> Held: ...

    def present(
        self, keys: Mapping[str, str], figures: Mapping[str, Floats], titles: Sequence[str], times: Sequence[float] = ()
    ) -> dict[str, Any]:
        """Return the entries of a summary, from each party's key and figures. Raise a ValueError if they do not fit."""


@dataclass(frozen=True)
class Statistic:
    title: str
    opens: tuple[Opening, ...]
    load: Callable[[], Method]  # on demand, since the helper reads no table


def _table_one() -> Method:
    from colonnade_common.programs.describe import method

    return method


StatisticName = Literal["describe"]
STATISTICS: dict[str, Statistic] = {
    "describe": Statistic("Table 1", (TABLE_ONE, QUARTILES, INFORMATION, SURVIVAL_CURVES, STOP), _table_one)
}
