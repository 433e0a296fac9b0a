"""Checks of this party's key and certificates."""

import datetime
import os
from collections.abc import Iterator
from itertools import pairwise

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from colonnade.checks.findings import Finding
from colonnade_common.certificates import Credentials, Purpose, allows, fingerprint_of, names_in
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.federation.schema import Federation

WARNING_DAYS = 30


def check_credentials(config: Federation, party: str, credentials: Credentials) -> Iterator[Finding]:
    path, certificate = config.tls.certificate, credentials.certificate
    names, wanted = names_in(credentials.chain), config.certificate_name(party)
    if wanted.lower() in names:
        yield Finding("ok", f"{path.name} is for {wanted}, until {certificate.not_valid_after_utc:%Y-%m-%d}.")
    else:
        section = party if party in (SERVER, HELPER) else f"clients.{party}"
        yield Finding(
            "fault",
            f"{path} is for {', '.join(sorted(names)) or 'no DNS name'}, not {wanted}. "
            f"Request a new one, or set certificate_name under [{section}] here and at the other parties.",
        )
    if party == HELPER:
        yield Finding("note", f'Clients can pin it under [helper]: fingerprint = "{fingerprint_of(certificate)}"')
    yield from _check_purposes(config, party, certificate)
    yield from _check_chain(config, credentials)
    if os.name == "posix" and config.tls.key.stat().st_mode & 0o007:
        yield Finding("warning", f"every user of this machine can read {config.tls.key}. Run chmod 600 on it.")


def check_validity(certificate: x509.Certificate, whose: str) -> Iterator[Finding]:
    now, start, end = (
        datetime.datetime.now(datetime.UTC),
        certificate.not_valid_before_utc,
        certificate.not_valid_after_utc,
    )
    if now < start:
        yield Finding("fault", f"{whose} is not valid before {start:%Y-%m-%d %H:%M} UTC. Check this machine's clock.")
    elif end < now:
        yield Finding("fault", f"{whose} expired on {end:%Y-%m-%d}. It needs renewing.")
    elif end - now < datetime.timedelta(days=WARNING_DAYS):
        yield Finding("warning", f"{whose} expires on {end:%Y-%m-%d}, within {WARNING_DAYS} days. It needs renewing.")


def _check_purposes(config: Federation, party: str, certificate: x509.Certificate) -> Iterator[Finding]:
    needs: dict[Purpose, bool] = {
        "serverAuth": party in (SERVER, HELPER),
        "clientAuth": party != HELPER and (party != SERVER or config.helper_address is not None),
    }
    if lacking := [purpose for purpose, needed in needs.items() if needed and not allows(certificate, purpose)]:
        yield Finding(
            "fault",
            f"{config.tls.certificate} lacks the extended key usage {' and '.join(lacking)}. "
            "Ask its authority for one that has it.",
        )


def _check_chain(config: Federation, credentials: Credentials) -> Iterator[Finding]:
    chain = x509.load_pem_x509_certificates(credentials.chain)
    trusted = x509.load_pem_x509_certificates(credentials.authority)
    roots = [root for root in trusted if _issued(chain[-1], root)]
    if not all(_issued(certificate, issuer) for certificate, issuer in pairwise(chain)):
        yield Finding("fault", f"{config.tls.certificate} is out of order. Follow each certificate with its issuer's.")
    elif not roots:
        yield Finding(
            "warning",
            f"no authority in {config.tls.authority} signed {config.tls.certificate}. "
            "That works only if the other parties trust one that did.",
        )
    yield from check_validity(chain[0], "this party's certificate")
    latest_root = sorted(roots, key=lambda root: root.not_valid_after_utc)[-1:]
    yield from (Finding("note", f"Authority fingerprint: {fingerprint_of(root)}") for root in latest_root)
    for issuer in *chain[1:], *latest_root:
        yield from check_validity(issuer, f"the certificate of the authority {issuer.subject.rfc4514_string()}")


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
