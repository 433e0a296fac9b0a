"""A client's side of each model. A model is a module with the two functions of `Model`."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol, cast

import polars as pl

from colonnade_client.session import Session
from colonnade_common.config.job import ModelName
from colonnade_common.config.parties import ClientSettings
from colonnade_common.data.signals import Rows
from colonnade_common.link.link import Link
from colonnade_common.storage.state import State


@dataclass(frozen=True)
class Trained:
    state: State  # this client's part, all that `score` needs
    summary: dict[str, Any] = field(default_factory=dict)  # further entries of this client's summary.json


class Model(Protocol):
    async def train(self, session: Session) -> Trained: ...
    async def score(self, state: State, features: Rows, link: Link, site: ClientSettings, ids: pl.Series) -> None: ...


def load_model(name: ModelName) -> Model:
    # On demand, because only the split network needs torch.
    return cast(Model, import_module(f"{__name__}.{name}"))
