"""A slow line: a TCP relay on loopback that delays and throttles what passes, without reading it."""

import asyncio
from contextlib import suppress

from colonnade_common.config.links import host_and_port

_CHUNK_BYTES = 1 << 16
_CHUNKS_IN_FLIGHT = 1024


async def start_line(listen: str, target: str, *, latency: float, bandwidth: float | None) -> asyncio.Server:
    """`latency` is the round trip in milliseconds. `bandwidth` is Mbit/s, for each connection and direction."""

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        loop, free_at = asyncio.get_running_loop(), 0.0
        in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_CHUNKS_IN_FLIGHT)

        async def deliver() -> None:
            while True:
                due, chunk = await in_flight.get()
                if due > loop.time():
                    await asyncio.sleep(due - loop.time())
                if not chunk:
                    return
                with suppress(OSError):
                    writer.write(chunk)
                    await writer.drain()

        delivery = asyncio.create_task(deliver())
        try:
            with suppress(OSError):
                while chunk := await reader.read(_CHUNK_BYTES):
                    free_at = max(free_at, loop.time()) + (8e-6 * len(chunk) / bandwidth if bandwidth else 0)
                    await in_flight.put((free_at + latency / 2000, chunk))
            await in_flight.put((0, b""))
            await delivery
        finally:
            delivery.cancel()
            writer.close()

    async def connect(near_reader: asyncio.StreamReader, near_writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(*host_and_port(target))
            await asyncio.gather(carry(near_reader, far_writer), carry(far_reader, near_writer))
        near_writer.close()

    return await asyncio.start_server(connect, *host_and_port(listen))
