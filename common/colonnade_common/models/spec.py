"""What the rest of Colonnade knows of a model: above all, what it opens and to whom."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from colonnade_common.config.analysis import Missing
from colonnade_common.config.base import Settings
from colonnade_common.config.constraints import Constraints
from colonnade_common.config.links import MAX_CLIENTS
from colonnade_common.numeric.grids import THREE_DIGITS, Digits
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.grid import BIT, Unrounded, Whole
from colonnade_common.tasks.spec import JUDGING

if TYPE_CHECKING:
    from colonnade_common.models import ModelName
    from colonnade_common.models.protocol import Model

STOP = Opening("decisions", "everyone", "each decision to stop or go on", BIT)
MOST_LOSSES = 20
LOSS = Opening("loss", "server", f"the loss at up to {MOST_LOSSES} epochs, iterations or rounds", Digits(most=2.0**40))
SCORES = Opening(
    "scores",
    "server",
    "the scores of scored rows, and of the test rows where every site allows it",
    Unrounded(),
    in_scoring=True,
)
ALWAYS = (STOP, LOSS, SCORES, *JUDGING)

MAX_REASONS, MAX_REASON_TEXTS, MAX_REASON_CHARACTERS = 10, 1000, 200
_REASON_CODES = (MAX_CLIENTS + 1) * (MAX_REASON_TEXTS + 1)
REASONS = Opening(
    "reasons",
    "server",
    "which columns moved a scored row's score most, and which way; a client's only as its published text or its name",
    Whole(-_REASON_CODES, _REASON_CODES),
)
TABLE_ONE = Opening(
    "Table 1",
    "owner",
    "the counts, means and deviations of its own columns in each class, but no small cell",
    THREE_DIGITS,
)
QUARTILES = Opening("quartiles", "owner", "with Table 1, their rounded medians and quartiles", THREE_DIGITS)
INFORMATION = Opening(
    "information values",
    "owner",
    "with Table 1 of two classes, their information values",
    Digits(most=32, octaves=15, signed=False),
)
SURVIVAL_CURVES = Opening(
    "survival curves",
    "server",
    "with Table 1 in survival, each group's curve and numbers at risk at a few times, and the log-rank test",
    THREE_DIGITS,
)

WITHHELD = Opening("withheld figures", "owner", "why a figure about one of its columns is withheld", Whole(0, 3))
UNIT = Opening(
    "label unit", "client", "in regression, the power of two in which those figures are measured", Whole(-1024, 1023)
)

# With fewer training rows to a column, some mix of the columns singles out a row, whatever they hold.
ROWS_PER_COLUMN = 10


class ModelSettings(Settings):
    """A model's table in federation.toml."""

    class_weight: Literal["balanced"] | dict[str, Annotated[float, Field(gt=0)]] | None = Field(
        None,
        description='Weights in the loss: "balanced", or by class, such as `{ GBM = 2.0 }`. A scorecard takes none.',
    )

    @property
    def is_frozen(self) -> bool:
        return False

    @property
    def has_effects(self) -> bool:
        return False

    @property
    def formula(self) -> list[str] | None:
        """The terms, if the server chooses them."""
        return None

    @property
    def filling(self) -> Missing | None:
        """What the job has chosen to do about missing cells."""
        return None

    @property
    def exposes_labels(self) -> bool:
        """Whether the server lifts its limit on bits."""
        return False

    @property
    def points_scale(self) -> tuple[float, float] | None:
        """If the model gives points: those at even odds, and how many a margin of 1 takes off."""
        return None

    @property
    def most_steps(self) -> int:
        """Epochs, iterations or rounds."""
        raise NotImplementedError

    def most_decisions(self, *, patient: bool) -> int:
        """Return the bits that a fit can publish: under `patience`, one at each step, and then which step it keeps."""
        return (self.most_steps + self.most_steps.bit_length()) * patient

    def public(self) -> dict[str, object]:
        """The classes' names and weights stay at the server, and so do the names of columns."""
        return self.model_dump(mode="json", exclude={"class_weight", "terms"}, exclude_none=True)


@dataclass(frozen=True)
class Spec:
    name: "ModelName"  # in job.model, and of its table of settings
    folder: str
    title: str
    plural: str
    step: str  # what one point of its learning curve is
    settings: type[ModelSettings]
    opens: tuple[Opening, ...]
    load: Callable[[], "Model"]  # on demand, because the engine takes half a second to import
    raw_columns: bool = False  # it takes values as they were read, with missing cells as NaN
    uses_encoders: bool = False  # otherwise `encoder` acts only on signals
    takes_relay_groups: bool = False
    takes_survival: bool = False
    takes_conditions: bool = False
    takes_constraints: bool = False  # `monotone`
    gives_points: bool = False  # for two classes, from the columns as they were read
    stops_early: bool = True  # under `patience`

    def unheeded(self, constraints: Constraints) -> list[str]:
        """Return a note for an owner whose constraints this model cannot keep."""
        is_unheeded = any(constraints.monotone.values()) and not self.takes_constraints
        return [f"monotone has no effect, since {self.plural.lower()} take no constraints."] * is_unheeded

    @property
    def has_own_figures(self) -> bool:
        return any(opening.to == "owner" for opening in self.opens)
