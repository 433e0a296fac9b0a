"""Which HTTP proxy carries a link. Left alone, gRPC follows `http_proxy` and reads no variable in upper case."""

import ipaddress
import os
from contextlib import suppress
from urllib.parse import urlsplit

from colonnade_common.config.links import host_and_port, is_loopback
from colonnade_common.errors import ConfigError


def proxy_for(address: str) -> str | None:
    """Return the proxy's URL, which may hold a password. The variables are those that curl follows for HTTPS."""
    host, url = host_and_port(address)[0].lower(), _variable("https_proxy")
    exempt = _variable("no_proxy").lower().replace(",", " ").split()
    if not url or is_loopback(host) or any(entry == address.lower() or _covers(entry, host) for entry in exempt):
        return None
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme == "http" and parts.hostname:
            # gRPC's default would be 443.
            return f"http://{parts.netloc}" if parts.port else f"http://{parts.netloc}:80"
    raise ConfigError(
        "the environment variable HTTPS_PROXY or https_proxy must be like http://proxy.example.org:3128, "
        f"because gRPC can use no other kind of proxy. Correct it, or add {host} to NO_PROXY."
    )


def first_hop(address: str) -> str:
    """Return the HOST:PORT to which a link to `address` connects: the proxy's, or else its own."""
    return urlsplit(proxy).netloc.rpartition("@")[2] if (proxy := proxy_for(address)) else address


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _covers(entry: str, host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*.')}")
