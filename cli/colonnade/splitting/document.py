"""The federation.toml that runs the party files."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from colonnade.splitting.dealing import Party
from colonnade.splitting.labels import Target
from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.federation.loading import Document


def federation_document(
    parties: Sequence[Party],
    features: pl.DataFrame,
    settings: TableSettings,
    target: Target,
    *,
    seed: int,
    open_job: bool,
) -> Document:
    """`settings` names the ID columns of the party files, and holds the types that the user declared."""
    columns = features.to_dict()

    def needs_type(name: str, party: Party) -> bool:
        if name in settings.types or not party.relay:
            return name in settings.types
        # A relay member sees only some rows, from which it might infer other columns than its peers do.
        return not (columns[name].dtype.is_float() and columns[name].gather(party.rows).count())

    def section(party: Party) -> Document:
        peers = [peer.name for peer in parties if peer.relay == party.relay and peer is not party]
        is_open = open_job and party is not parties[0]
        return _given(
            data=f"{party.name}.csv",
            id=_one_or_many(settings.id_names),
            link=settings.link or None,
            duplicates="keep" if settings.duplicates == "keep" and party is parties[0] else None,
            relay=party.relay,
            types={name: type_of(columns[name].dtype) for name in party.columns if needs_type(name, party)} or None,
            format={"not_missing": settings.format.not_missing} if settings.format.not_missing else None,
            policy=_given(relay_with=peers if party.relay else None, allow_open=is_open or None) or None,
        )

    server, *clients = parties
    measured = {} if target.measured is None else {str(target.task.measured): target.measured.name}
    return {
        "job": _given(
            model="splitnn" if target.task.by_row else "linear",
            protection="open" if open_job else None,
            task=target.task.name,
            seed=seed,
        ),
        "server": section(server)
        | _given(label=_one_or_many(target.cells.columns), **measured, positive=target.positive),
        "clients": {client.name: section(client) for client in clients},
    }


def _one_or_many(names: Sequence[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else list(names)


def _given(**values: object) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
