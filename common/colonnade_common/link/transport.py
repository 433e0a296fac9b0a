"""The one place that builds gRPC channels and servers."""

import grpc

from colonnade_common.certificates import Credentials
from colonnade_common.config.links import LinkSettings
from colonnade_common.errors import ConfigError
from colonnade_common.link.link import MESSAGE_BYTES
from colonnade_common.link.proxies import proxy_for

SERVICE, METHOD, IDENTIFY = "colonnade.v1.Link", "Open", "Identify"

_Options = list[tuple[str, int | str]]


def _shared_options(link_settings: LinkSettings) -> _Options:
    timeout = int(link_settings.silence_seconds * 1000)
    return [
        # Pings find a dead link, and keep proxies from cutting a quiet one.
        ("grpc.keepalive_time_ms", int(link_settings.keepalive_seconds * 1000)),
        ("grpc.keepalive_timeout_ms", timeout),
        # Without this one, a dead link goes unnoticed for a minute whatever the timeout above.
        ("grpc.http2.ping_timeout_ms", timeout),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.keepalive_permit_without_calls", 1),
        # To a listener, gRPC's own refusal looks like a dropped link. Leave it to the link, which names the sender.
        ("grpc.max_receive_message_length", MESSAGE_BYTES),
    ]


def make_channel(
    address: str, *, certificate_name: str, credentials: Credentials | None, link_settings: LinkSettings
) -> grpc.aio.Channel:
    options: _Options = [
        *_shared_options(link_settings),
        # Each link has its own connection, so that socket bytes belong to it.
        ("grpc.use_local_subchannel_pool", 1),
        # A stream is never replayed, so gRPC need not keep copies of what it sent.
        ("grpc.enable_retries", 0),
        # This is gRPC's limit on connecting: without it, an address that drops packets holds a dial for 20 s.
        ("grpc.min_reconnect_backoff_ms", int(link_settings.silence_seconds * 1000)),
    ]
    proxy = proxy_for(address)
    options.append(("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0))
    if credentials is None:
        return grpc.aio.insecure_channel(f"dns:///{address}", options)
    # The certificate proves a role, whichever address leads to it.
    options.append(("grpc.ssl_target_name_override", certificate_name))
    tls = grpc.ssl_channel_credentials(credentials.authority, credentials.key, credentials.chain)
    return grpc.aio.secure_channel(f"dns:///{address}", tls, options)


def bind_server(address: str, *, credentials: Credentials | None, link_settings: LinkSettings) -> grpc.aio.Server:
    options: _Options = [
        *_shared_options(link_settings),
        # Otherwise two servers share a port silently.
        ("grpc.so_reuseport", 0),
        # Otherwise a peer is dropped for pinging too often.
        ("grpc.http2.min_ping_interval_without_data_ms", 100),
        ("grpc.http2.max_ping_strikes", 0),
        # A dialler's connection outlives its link until Python collects gRPC's call, which may be much later.
        ("grpc.max_connection_idle_ms", int(link_settings.silence_seconds * 1000)),
    ]
    server = grpc.aio.server(options=options)
    try:
        if credentials is None:
            server.add_insecure_port(address)
        else:
            pair = (credentials.key, credentials.chain)
            tls = grpc.ssl_server_credentials([pair], credentials.authority, require_client_auth=True)
            server.add_secure_port(address, tls)
    except RuntimeError:
        raise ConfigError(
            f"cannot listen on {address}: the port is taken, or the address is not this machine's. "
            "Stop what uses it, or set another `listen` address."
        ) from None
    return server
