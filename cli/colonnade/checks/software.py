"""Checks that this machine has the extras and the device that the settings need."""

from collections.abc import Iterator

from colonnade.checks.findings import Finding
from colonnade_common.config.encoding import Encoding
from colonnade_common.errors import ConfigError
from colonnade_common.extras import require_extra
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.needs import needed_extras
from colonnade_common.models import SPECS
from colonnade_common.open.registry import PROTOCOLS


def check_software(config: Federation, party: str) -> Iterator[Finding]:
    site = config.clients.get(party)
    settings = site or config.server
    needs = needed_extras(settings, config.spec, config.protocol, site.signal if site else None)
    if settings.device != "cpu":
        needs["torch"] = f'device = "{settings.device}"'
    if settings.cluster:
        needs["cluster"] = f'cluster = "{settings.cluster}"'
    for extra, purpose in needs.items():
        try:
            require_extra(extra, purpose)
            if extra == "torch" and settings.device != "cpu":
                from colonnade_common.data.encoders.devices import checked_device

                checked_device(settings.device)
        except ConfigError as error:
            yield Finding("fault", str(error))
    if site and site.policy.allow_open and "torch" not in needs:
        try:
            for protocol in (protocol for protocol in PROTOCOLS if protocol.model in site.policy.models):
                for extra, purpose in needed_extras(Encoding(), SPECS[protocol.model], protocol).items():
                    require_extra(extra, f"the policy allows {purpose}, but that")
        except ConfigError as error:
            yield Finding("warning", str(error))
