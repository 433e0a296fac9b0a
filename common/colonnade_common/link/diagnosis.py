"""Why a dial failed. gRPC's account is in its own words, and these are the user's."""

import re

from colonnade_common.errors import LinkLostError
from colonnade_common.link.proxies import first_hop, proxy_for

_SIGNS_OF_SILENCE = ("timed out", "timeout", "deadline", "endpoint closing", "unreachable", "no route")


class NotListeningError(LinkLostError):
    """The way is clear, but the peer is not running. For a server between jobs, that is no fault."""


def failed_dial(details: str, *, peer: str, address: str, certificate_name: str | None, trusted: str) -> LinkLostError:
    """`certificate_name` is None without TLS. `trusted` says what the peer's certificate had to be."""
    details, kind = details.lower(), LinkLostError
    proxy = proxy_for(address) and f"the proxy {first_hop(address)} (from HTTPS_PROXY or https_proxy)"
    if status := re.search(r"proxy returned response code (\d+)", details):
        if status[1].startswith("5"):
            kind, cause = NotListeningError, f"{proxy} cannot connect to it (HTTP {status[1]})"
        elif status[1] == "407":
            cause = f"{proxy} wants a login (HTTP 407); write it as http://USER:PASSWORD@HOST:PORT"
        else:
            cause = f"{proxy} refuses (HTTP {status[1]}); have it allow this address and port, or set NO_PROXY"
    elif "refused" in details:
        kind, cause = (kind, f"nothing listens at {proxy}") if proxy else (NotListeningError, "nothing listens there")
    elif "dns" in details or "resolv" in details or "lookup" in details:
        cause = f"the host name of {proxy} is unknown" if proxy else "the host name is unknown"
    elif "hostname verification" in details or "peer name" in details:
        cause = f"its certificate is not for {certificate_name}"
    elif "certificate_verify_failed" in details:
        cause = f"its certificate has expired, or is not {trusted}"
    elif any(sign in details for sign in _SIGNS_OF_SILENCE):
        cause = f"there is no answer{f' through {proxy}' if proxy else ''}; check the address and firewalls"
    elif certificate_name is None:
        cause = "it hung up; if it uses TLS, leave out --insecure"
    elif re.search("handshake (read|write) failed", details):
        # A party that rejects this one's certificate first shows its own, so it hangs up later than this.
        kind, cause = NotListeningError, "something hung up before TLS began, as a proxy does with nothing behind it"
    elif "wrong_version_number" in details:
        cause = "it does not answer in TLS; check that it uses TLS, and the port"
    else:
        cause = "it hung up during the TLS handshake; check that it trusts this party's certificate"
        cause += f", and that {proxy} lets the link through" if proxy else ""
    return kind(f"cannot reach {peer} at {address}: {cause}.")
