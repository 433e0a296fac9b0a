"""Reasons for scores, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Floats, Indices
from colonnade_common.config.links import SERVER
from colonnade_common.data.scoring import Pipeline
from colonnade_common.errors import ConfigError, PeerError
from colonnade_common.link.link import Link
from colonnade_common.models.spec import MAX_REASON_CHARACTERS, MAX_REASON_TEXTS
from colonnade_common.numeric.columns import Layout
from colonnade_common.programs.explain import MAX_EXPLAINED, Explain, Variants, left_out
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Accept
from colonnade_server.stages import programs
from colonnade_server.training import Scoring

_WAYS = [None, "raised", "lowered"]  # by sign


@dataclass(frozen=True)
class Published:
    """How many columns a party has in the model, and the texts that may stand for them."""

    columns: int
    texts: Sequence[str]

    @classmethod
    def by(cls, link: Link, answer: Accept) -> Self:
        if len(answer.reasons) > MAX_REASON_TEXTS or any(len(text) > MAX_REASON_CHARACTERS for text in answer.reasons):
            raise link.violation("more text than reasons may have")
        return cls(answer.explained_columns, ["".join(filter(str.isprintable, text)) for text in answer.reasons])


def reason_names(count: int) -> list[str]:
    return [f"reason_{rank}{ending}" for rank in range(1, count + 1) for ending in ("", "_effect")]


async def explain(
    state: State,
    scoring: Scoring,
    pipeline: Pipeline,
    features: pl.DataFrame,
    rows: Indices,
    *,
    scores: Floats,
    clients: Mapping[str, Published],
    count: int,
    adverse: bool,
) -> list[pl.Series]:
    """Return the columns of the first `count` reasons for the `scores` of `rows`, as far as the model has columns."""
    published = {SERVER: Published(len(pipeline.columns), list(pipeline.columns)), **clients}
    saved = state["model"]["plan"]
    explained = {party: published[party].columns for party in saved["widths"]}
    if (width := Layout(saved["groups"], explained).width) > MAX_EXPLAINED:
        raise ConfigError(
            f"reasons take at most {MAX_EXPLAINED} columns, and this model has {width:,}. "
            "Train one with [select], or leave out --reasons."
        )
    plan = Explain.following(
        saved, test=len(rows), explained=explained, reasons=min(count, width), adverse=adverse, periods=scoring.periods
    )
    inputs = plan.spec.load().load_inputs(state["inputs"])

    def variants(block: slice) -> list[Array]:
        sets = [[name] for name in pipeline.columns]
        return left_out(inputs, [inputs.apply(own, ()) for own in pipeline.variants(features, rows[block], sets)], sets)

    own = {SERVER: Variants(inputs, variants, range(1, 1 + len(pipeline.columns)), np.ones(len(rows), np.bool_))}
    weights, shares = plan.task.explained(scores), state["model"]["shares"]
    found = await programs.run(
        scoring.attempt, plan, own, weights, places=scoring.places, words=shares, scratch=scoring.scratch
    )
    assert found is not None
    words = [[party, *published[party].texts] for party in plan.parties]
    sizes = np.array([*map(len, words), 0])
    if (found.texts >= sizes[found.parties.clip(max=len(words))]).any():
        raise PeerError("a client broke the protocol: it gave a reason that it has not published.")
    chosen = np.where(found.signs, 1 + (np.cumsum(sizes) - sizes)[found.parties] + found.texts, 0)
    texts, ways = pl.Series([None, *(text for own in words for text in own)]), pl.Series(_WAYS)
    columns = [
        column
        for places, signs in zip(chosen.T, found.signs.T, strict=True)
        for column in (texts.gather(places), ways.gather(signs))
    ]
    return [column.alias(name) for column, name in zip(columns, reason_names(count), strict=False)]
