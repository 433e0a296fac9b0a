"""Every fault that one site can find by itself, at once."""

from collections.abc import Iterator

from colonnade.checks.credentials import check_credentials
from colonnade.checks.exposure import check_policy
from colonnade.checks.findings import Finding
from colonnade.checks.links import check_peers, check_port
from colonnade.checks.settings import check_required
from colonnade.checks.software import check_software
from colonnade_common.certificates import Credentials
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.federation.schema import Federation


def check_party(config: Federation, party: str, *, trial: bool, insecure: bool) -> Iterator[Finding]:
    """In a `trial`, `colonnade run` supplies keys and addresses, so only settings and tables can be wrong."""
    faults = set()  # two checks may stumble on the same one
    for finding in _findings(config, party, trial=trial, insecure=insecure):
        if finding not in faults:
            yield finding
        if finding.level == "fault":
            faults.add(finding)


def _findings(config: Federation, party: str, *, trial: bool, insecure: bool) -> Iterator[Finding]:
    yield from check_required(config, party, trial=trial)
    if party != HELPER:
        from colonnade.checks.tables import check_tables  # the helper's check stays as light as the helper

        yield from check_software(config, party)
        yield from check_tables(config, party)
    if party in config.clients:
        yield from check_policy(config, party)
    if trial:
        return
    if party in (SERVER, HELPER):
        yield from check_port(config, party)
    credentials = None
    if insecure:
        yield Finding("warning", "with --insecure, anyone on the network can read the links and pose as any party.")
    else:
        try:
            credentials = Credentials.load(config.tls)
        except ConfigError as error:
            yield Finding("fault", str(error))
        else:
            yield from check_credentials(config, party, credentials)
    if party != HELPER:
        yield from check_peers(config, party, credentials, insecure=insecure)
