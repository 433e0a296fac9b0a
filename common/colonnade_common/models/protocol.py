"""What a model's folder provides."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from colonnade_common.arrays import Array, Floats
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.description import Description
from colonnade_common.models.context import Fitted, Fitting, Holding, InputMap, Scoring
from colonnade_common.models.legend import Legend
from colonnade_common.models.plan import FitPlan, Forecast, ModelPlan
from colonnade_common.numeric.join import JobRows
from colonnade_common.shares.disclosure import Shown
from colonnade_common.shares.values import Shared
from colonnade_common.storage.state import State
from colonnade_common.tasks.task import Room


class Model(Protocol):
    """The module `model` of a model's folder. Its `Spec` loads it, which is where mypy holds it to this."""

    REMEDY: str  # for a job that is too large
    ROW_ROOM: Room

    def complete(self, settings: Any, plan: FitPlan) -> Any:
        """At the server: return `settings` with the defaults that depend on the table's shape."""

    def fit_inputs(
        self,
        settings: Any,
        train: Floats,
        *,
        at_server: bool,
        privacy: ColumnPrivacy,
        crowd: float = 1,
        about: Description | None = None,
    ) -> InputMap:
        """A client that is joined unseen gives its whole table, which is `crowd` times as long as the training rows."""

    def load_inputs(self, state: State) -> InputMap: ...

    def fit_forecast(self, plan: FitPlan) -> Forecast: ...

    def legend(self, own: Holding) -> Legend: ...

    def shows(self, plan: FitPlan) -> list[Shown]:
        """Return the most that `fit` opens, beyond its decisions and its losses."""

    async def fit(self, context: Fitting) -> Fitted: ...

    def client_summary(self, inputs: Any, own: dict[str, Any]) -> dict[str, Any]:
        """Return the entries of a client's summary.json, from its map of inputs and its part of `Fitted.summaries`."""

    def scoring_forecast(self, plan: ModelPlan, rows: int) -> Forecast: ...

    def scoring_rows(self, plan: ModelPlan) -> int:
        """Return how many rows `margins` takes at a time."""

    async def margins(
        self, context: Scoring, inputs: Callable[[str], Array], rows: JobRows, without: Sequence[Sequence[str]]
    ) -> list[Shared]:
        """Return rows × outputs, and then the same with each group's inputs replaced by their average.

        `inputs` gives a party's rows, or its joined table.
        """

    def upgrade(self, state: State, *, at_server: bool, site_key: Callable[[], bytes]) -> State:
        """Return a part of format 1 as one of format 2."""
