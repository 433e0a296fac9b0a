"""The service `consoles`: `forward.py PORT=HOST:PORT ...` passes connections on, so no client needs a route out."""

import asyncio
import sys

from colonnade.worker.line import start_line


async def forward(routes: list[str]) -> None:
    for port, _, target in (route.partition("=") for route in routes):
        await start_line(f"0.0.0.0:{port}", target, latency=0, bandwidth=None)
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(forward(sys.argv[1:]))
