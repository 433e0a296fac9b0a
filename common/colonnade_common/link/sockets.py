"""Byte counts of this process's own TCP sockets, read from the Linux kernel. gRPC does not expose them."""

import ipaddress
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

# From struct tcp_info in linux/tcp.h (4.19 and later): bytes_received, notsent_bytes, bytes_sent, bytes_retrans.
_TCP_INFO = struct.Struct("=128xQ8xI52xQQ")

Endpoint = tuple[str, int]


class KernelCounter:
    """Holds a duplicate of one of gRPC's sockets, so that its counts outlive gRPC's closing it."""

    def __init__(self, duplicate: socket.socket) -> None:
        self._socket = duplicate

    def totals(self) -> tuple[int, int] | None:
        """Return the bytes written and received so far, with HTTP/2 and TLS but without retransmissions."""
        info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        if len(info) < _TCP_INFO.size:
            return None
        received, waiting, sent, repeated = _TCP_INFO.unpack(info)
        return sent - repeated + waiting, received

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()


def accepted_from(grpc_peer: str) -> KernelCounter | None:
    """Find the socket of a peer that gRPC names like `ipv4:10.0.0.7:50312`."""
    host, _, port = unquote(grpc_peer).partition(":")[2].rpartition(":")
    if not port.isdigit():
        return None
    wanted = _plain(host.strip("[]")), int(port)
    return _only([fd for fd, _, remote in _connections() if remote == wanted])


def local_ends() -> set[Endpoint]:
    return {local for _, local, _ in _connections()}


def dialled_to(port: int, *, older: set[Endpoint]) -> KernelCounter | None:
    """Find the socket to `port` that was opened since `older = local_ends()`."""
    return _only([fd for fd, local, remote in _connections() if remote[1] == port and local not in older])


def _only(descriptors: list[int]) -> KernelCounter | None:
    with suppress(OSError):
        # A connection that is counted already has two descriptors.
        if len({os.fstat(fd).st_ino for fd in descriptors}) == 1:
            return KernelCounter(socket.socket(fileno=os.dup(descriptors[0])))
    return None


def _connections() -> Iterator[tuple[int, Endpoint, Endpoint]]:
    for entry in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):  # descriptors come and go, and not every socket is connected
            if entry.is_socket():
                with socket.socket(fileno=os.dup(int(entry.name))) as duplicate:
                    if duplicate.family in (socket.AF_INET, socket.AF_INET6) and duplicate.type == socket.SOCK_STREAM:
                        local, remote = duplicate.getsockname(), duplicate.getpeername()
                        yield int(entry.name), (_plain(local[0]), local[1]), (_plain(remote[0]), remote[1])


def _plain(host: str) -> str:
    address = ipaddress.ip_address(host.partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address)
