"""The server's side of each model. A model is a module with the two functions of `Model`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol, cast

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.job import ModelName
from colonnade_common.link.link import Link
from colonnade_common.storage.state import State
from colonnade_server.session import Session


@dataclass(frozen=True)
class Trained:
    state: State  # the server's part, all that `score` needs
    # One entry for each epoch, iteration or round: "step", "train_loss" and, with validation rows, "validation_loss".
    curve: list[dict[str, float]]
    summary: dict[str, Any] = field(default_factory=dict)  # goes into summary.json under the model's name


@dataclass(frozen=True)
class Scoring:
    """Rows to score: the test rows, or those of a scoring job."""

    features: Floats
    links: Mapping[str, Link]  # the clients that trained, in the same order
    supplied: Mapping[str, Mask]  # the rows that each supplies: all, unless it is in a relay group
    device: str
    ablate: bool  # whether `Scores.without` is wanted


@dataclass(frozen=True)
class Scores:
    margins: Floats  # rows × outputs: logits, or the prediction itself in regression
    # The margins when one client's (or relay group's) input is replaced by its average.
    without: dict[str, Floats] = field(default_factory=dict)


class Model(Protocol):
    async def train(self, session: Session) -> Trained: ...
    async def score(self, state: State, rows: Scoring) -> Scores: ...


def load_model(name: ModelName) -> Model:
    # On demand, because only the split network needs torch.
    return cast(Model, import_module(f"{__name__}.{name}"))
