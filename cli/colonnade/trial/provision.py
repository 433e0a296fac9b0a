"""A folder for each party, for a trial across machines or containers."""

import shlex
import shutil
from pathlib import Path

from colonnade.trial.documents import party_documents
from colonnade_common.certificates import Authority
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.federation.loading import Document, write_document
from colonnade_common.federation.schema import Federation
from colonnade_common.storage.files import FILE_MODE, write_atomically

_DAYS = 90
_TABLES = ("data", "predict_data")


def provision_folders(config: Federation, out: Path, *, ask: bool = False) -> list[str]:
    """Write `out`/<party>/, and return the command that starts each party."""
    documents = party_documents(
        config,
        server_address=config.server.address or "127.0.0.1:7400",
        helper_address=config.helper.address or "127.0.0.1:7401",
        ask=ask,
    )
    if taken := [party for party in documents if (out / party).exists()]:
        raise ConfigError(f"{out / taken[0]} exists, and is never overwritten. Choose another --out.")
    owners = {
        party: document["clients"][party] if party in config.clients else document[party]
        for party, document in documents.items()
    }
    if absent := [
        own[key]
        for own in owners.values()
        for key in _TABLES
        if isinstance(own.get(key), str) and not Path(own[key]).is_file()
    ]:
        raise ConfigError(f"there is no file {absent[0]}. Paths are relative to the config file.")
    authority, commands = Authority.create(days=_DAYS), []
    for party, document in documents.items():
        folder, credentials = out / party, authority.issue(config.certificate_name(party), days=_DAYS)
        write_atomically(folder / "keys" / "authority.pem", credentials.authority)
        write_atomically(folder / "keys" / "certificate.pem", credentials.chain)
        write_atomically(folder / "keys" / "key.pem", credentials.key)
        _copy_tables(owners[party], folder)
        write_document(folder / "federation.toml", document)
        role = party if party in (SERVER, HELPER) else "client"
        words = ["colonnade", role, str(folder / "federation.toml")]
        words += ["--name", party] if role == "client" and len(document["clients"]) > 1 else []
        commands.append(shlex.join(words if party == HELPER else [*words, "--out", str(folder / "out")]))
    return commands


def _copy_tables(own: Document, folder: Path) -> None:
    copies: dict[str, str] = {}
    for key in (key for key in _TABLES if isinstance(own.get(key), str)):
        source = Path(own[key])
        if own[key] not in copies:
            copies[own[key]] = f"{key}-{source.name}" if (folder / source.name).exists() else source.name
            shutil.copyfile(source, folder / copies[own[key]]).chmod(FILE_MODE)
        own[key] = copies[own[key]]
