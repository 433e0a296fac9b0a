"""Whether a chain of certificates proves a name, judged as TLS would, for chains that do not arrive in a handshake."""

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from OpenSSL import crypto

from colonnade_common.certificates import Purpose, allows, names_in


class UntrustedError(ValueError):
    """The message completes "its certificate ...", and holds nothing that the peer wrote."""


def certified(chain: bytes, *, name: str, purpose: Purpose, authority: bytes) -> x509.Certificate:
    """Return the first certificate of `chain`, if `authority` vouches for it and it holds exactly the DNS `name`."""
    # cryptography's own verifier follows the rules for public web sites, which few private authorities meet.
    store = crypto.X509Store()
    store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)  # as in gRPC, a trusted certificate need not be a root
    for trusted in x509.load_pem_x509_certificates(authority):
        store.add_cert(crypto.X509.from_cryptography(trusted))
    try:
        leaf, *intermediates = map(crypto.X509.from_cryptography, x509.load_pem_x509_certificates(chain))
        verified = crypto.X509StoreContext(store, leaf, intermediates).get_verified_chain()
        path = [each.to_cryptography() for each in verified]
        issued = path[:-1] or path
        forgeable = any(isinstance(each.signature_hash_algorithm, hashes.MD5) for each in issued)
        allowed, names = all(allows(each, purpose) for each in issued), names_in(chain)
    except crypto.X509StoreContextError as error:
        raise UntrustedError(f"has expired, or is not from the authority under [tls] ({error})") from None
    except (ValueError, crypto.Error, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension):
        raise UntrustedError("is malformed") from None
    if forgeable:
        raise UntrustedError("is signed with MD5, which can be forged")
    if not allowed:
        raise UntrustedError(f"lacks the extended key usage {purpose}")
    if name.lower() not in names:
        raise UntrustedError(f"is not for {name} (a wildcard or a common name does not count)")
    return path[0]
