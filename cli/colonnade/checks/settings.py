"""Checks of the config file, and of whose file it is."""

import copy
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from colonnade.checks.findings import Finding
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.federation.loading import Document, validate
from colonnade_common.federation.schema import Federation, require


def salvage(document: Document, path: Path) -> tuple[Federation | None, list[Finding]]:
    """Return the faults in the file, and the settings that remain without the faulty ones, so that checks can go on."""
    try:
        return validate(document, folder=path.parent, source=path.name), []
    except ConfigError as error:
        lines = str(error).splitlines()
        faults = [Finding("fault", line.strip()) for line in lines[1:] or lines]
    document = copy.deepcopy(document)
    while True:
        try:
            return Federation.model_validate(document, context={"folder": path.parent}), faults
        except ValidationError as error:
            if not _remove(document, error.errors()[0]["loc"]):
                return None, faults


def parties_of(config: Federation, name: str | None) -> list[str]:
    """Return the parties that this file speaks for: those with a table in it. A trial's file has several."""
    if name is not None:
        if name not in (known := [SERVER, HELPER, *config.clients]):
            raise ConfigError(f'the file has no party "{name}". Give --name one of {", ".join(known)}.')
        return [name]
    parties = {SERVER: config.server, **config.clients}
    holders = [party for party, settings in parties.items() if settings.data or settings.predict_data]
    if holders:
        return holders
    if config.server.label_names:
        return [SERVER]
    return list(config.clients) or [HELPER]


def check_required(config: Federation, party: str, *, trial: bool) -> Iterator[Finding]:
    if party == HELPER:
        keys = [] if config.helper.listen else ["helper.address"]
    elif party == SERVER:
        from colonnade_server.jobs.requests import check_plan
        from colonnade_server.studies.proposing import ledger_folder

        keys = [] if trial or config.server.listen else ["server.address"]
        # `colonnade run` gives an enabled helper its address.
        helper = config.helper.model_copy(update={"address": "localhost:1"}) if trial else config.helper
        yield from _faults(lambda: check_plan(config.model_copy(update={"helper": helper})))
        yield from _faults(lambda: trial or ledger_folder(config))
    else:
        keys = [f"clients.{party}.data", f"clients.{party}.id", *([] if trial else ["server.address"])]
    yield from _faults(lambda: require(config, *keys))


def _faults(check: Callable[[], object]) -> Iterator[Finding]:
    try:
        check()
    except ConfigError as error:
        yield from (Finding("fault", line) for line in str(error).splitlines())


def _remove(document: Document, location: Sequence[int | str]) -> bool:
    """Remove the deepest key on the way to a fault, and return whether there was one."""
    parent: dict[Any, Any] | None = None
    node: Any = document
    for part in location:
        if isinstance(node, dict) and part in node:
            parent, key, node = node, part, node[part]
    if parent is not None:
        del parent[key]
    return parent is not None
