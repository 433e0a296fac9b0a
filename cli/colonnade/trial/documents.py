"""Dividing one config among the parties, so that each holds only the settings that it owns."""

from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.config.owners import Owner, keys_of
from colonnade_common.federation.loading import Document
from colonnade_common.federation.parties import ON_THE_ROSTER, ClientSettings
from colonnade_common.federation.schema import Federation
from colonnade_common.seeds import derive

# A site's defences stay in its own file too, and so are pinned.
_ASKED_BY_SERVER = set(keys_of(ClientSettings, Owner.SERVER, Owner.PINNABLE)) - {"privacy"}


def party_documents(
    config: Federation, *, server_address: str, helper_address: str, ask: bool = False
) -> dict[str, Document]:
    """One person holds every table, so nobody is asked for approval, unless `ask` or the config says so."""
    whole = config.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"tls"})
    clients, server = whole.get("clients", {}), {**whole.get(SERVER, {}), "address": server_address}
    helper = {**_without(whole.get(HELPER, {}), "fingerprint"), "address": helper_address}
    helper = helper if config.helper.enabled else {"enabled": False}
    common = {
        **_only(whole, "network"),
        SERVER: _only(server, "address", "certificate_name"),
        HELPER: _without(helper, "listen", "cluster"),
    }
    roster = {name: _only(client, *ON_THE_ROSTER) for name, client in clients.items()}
    # A trial remembers nothing from job to job, and has nobody to keep a secret from.
    job = {"split_seed": derive(config.job.seed or 0, "split"), **whole.get("job", {})}
    documents = {SERVER: {**whole, **common, "job": job, SERVER: server, "clients": roster}}
    if not ask:
        documents[SERVER]["study"] = {"show_owners": True, **whole.get("study", {})}
        documents[SERVER][SERVER] = {"policy": {"max_bits_per_row": "unlimited"}, **server}
    if config.helper.enabled:
        documents[HELPER] = {**common, HELPER: helper}
    for group in config.groups():
        for name in group:
            own = _without(clients[name], *_ASKED_BY_SERVER)
            if config.job.seed is not None:
                own.setdefault("seed", derive(config.job.seed, "client", name))
            if others := [other for other in group if other != name]:
                own["policy"] = {"relay_with": others, **own.get("policy", {})}
            if not ask:
                own["policy"] = {"approve": "all", **own.get("policy", {})}
            renamed = {
                other: _only(clients[other], "certificate_name")
                for other in others
                if config.clients[other].certificate_name
            }
            documents[name] = {**common, "clients": {name: own, **renamed}}
    return documents


def _only(table: Document, *keys: str) -> Document:
    return {key: value for key, value in table.items() if key in keys}


def _without(table: Document, *keys: str) -> Document:
    return {key: value for key, value in table.items() if key not in keys}
