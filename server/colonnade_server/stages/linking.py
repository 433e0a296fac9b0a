"""The server's side of linkage by fields."""

import asyncio
import logging
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import KEY_BYTES
from colonnade_common.alignment.linkage.tags import Fields, people_of, random_order
from colonnade_common.alignment.linkage.weighing import Weights
from colonnade_common.arrays import Array, Indices
from colonnade_common.data.tables import Table
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.progress import NOTICE
from colonnade_common.storage.state import State
from colonnade_common.wire.alignment_pb2 import LinkStart, Matches, TagKey, Tags

log = logging.getLogger(__name__)


def describe_links(client: str, figures: Mapping[str, Any]) -> str:
    return (
        f"Linked {figures['linked']:,} to {client}, with about {figures['expected_false']:,} expected to be false. "
        f"Left out {figures['ambiguous']:,} as ambiguous."
    )


class Linker:
    """One attempt. Each client has a secret of its own, so the helper cannot compare two clients' rows."""

    def __init__(self, clients: Mapping[str, Link], helper: Link, trained: State | None) -> None:
        self._clients, self._helper = clients, helper
        self._secrets = {name: secrets.token_bytes(KEY_BYTES) for name in clients}
        self._is_trained, self.state = trained is not None, trained or {}  # what the model keeps
        self.summary: dict[str, dict[str, Any]] = {}

    @classmethod
    async def online(cls, clients: Mapping[str, Link], helper: Link, trained: State) -> Self:
        linker = cls(clients, helper, trained)
        await linker._share_secrets()
        await linker._start(0)
        return linker

    async def send(self, table: Table, ids: pl.Series) -> Indices:
        """Send the tags of the rows that have one of `ids`, and return the row behind each."""
        await self._share_secrets()
        rows = people_of(ids)
        fields = await asyncio.to_thread(Fields, table.link[rows], at_server=True)
        if not self._is_trained:
            chance = await asyncio.to_thread(fields.chance)
            self.state = {"roles": fields.scheme.roles, "chance": chance.flat(), "weights": {}}
        await self._start(len(rows))
        order = random_order(len(rows))
        for key in fields.scheme.keys:
            for secret in self._secrets.values():
                await self._helper.send(Tags(tags=pack(await asyncio.to_thread(fields.tags, key, secret, order))))
        return rows[order]

    def hear(self, matches: Mapping[str, Matches.Client]) -> None:
        for name, own in matches.items():
            if not 0 <= own.expected_false <= own.held:
                raise self._helper.violation("impossible figures of a linkage")
            figures = {"ambiguous": own.ambiguous, "expected_false": round(own.expected_false, 1)}
            self.summary[name] = {"linked": own.held, **figures}
            log.log(NOTICE, "%s", describe_links(name, self.summary[name]))
            if not self._is_trained:
                size = Weights.size(len(self.state["roles"]))
                self.state["weights"][name] = self._helper.array(own.weights, np.int32, (size,))

    def tags(self, table: Table, rows: Indices) -> Sequence[Array]:
        """For each client, all keys of an online batch side by side."""
        fields = Fields(table.link, at_server=True)
        return [
            np.hstack([fields.tags(key, secret, rows, online=True) for key in fields.scheme.keys])
            for secret in self._secrets.values()
        ]

    async def _share_secrets(self) -> None:
        await gather(link.send(TagKey(key=self._secrets[name])) for name, link in self._clients.items())

    async def _start(self, rows: int) -> None:
        weights = [pack(self.state["weights"][name]) for name in self._clients if self._is_trained]
        await self._helper.send(LinkStart(rows=rows, chance=pack(self.state["chance"]), weights=weights))
