"""Diallers for the two parties that listen."""

from colonnade_common.certificates import Credentials
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.federation.schema import Federation
from colonnade_common.link.dialler import Dialler


def dialler(config: Federation, credentials: Credentials | None, *, name: str, peer: str) -> Dialler:
    address = config.server.address if peer == SERVER else config.helper_address
    if address is None:
        raise ConfigError(
            f"the {peer}'s address is not set. Add it under [{peer}].",
            public=f"has no address for the {peer}. Its site must add one under [{peer}].",
        )
    return Dialler(
        name=name,
        peer=peer,
        address=address,
        certificate_name=config.certificate_name(peer),
        credentials=credentials,
        link_settings=config.network,
        fingerprint=config.helper.fingerprint if peer == HELPER else None,
    )
