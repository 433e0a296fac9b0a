"""One process of a trial: `python -m colonnade.worker NAME`.

It reads orders as JSON lines on standard input, and answers each with one line. It ends when that input closes,
so that no party outlives its launcher, however the launcher dies.
"""

import asyncio
import gc
import json
import os
import signal
import sys
import threading
import traceback
from typing import TextIO

from colonnade.parties import keep_freed_memory, start_logging
from colonnade.worker import roles
from colonnade_common.errors import ColonnadeError, explained, public_kind


async def work(name: str, launcher: TextIO, answers: TextIO) -> None:
    loop = asyncio.get_running_loop()
    orders: asyncio.Queue[roles.Order] = asyncio.Queue()
    dismissed = asyncio.Event()

    def take(order: roles.Order | None) -> None:
        if order is None:
            dismissed.set()
        else:
            dismissed.clear()
            orders.put_nowait(order)

    def listen() -> None:
        for line in launcher:
            loop.call_soon_threadsafe(take, json.loads(line))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        order = await orders.get()
        start_logging(order.get("party", name), level=order["log_level"], timed=False)
        failure = await _failure_of(order, dismissed)
        print(json.dumps(failure and [public_kind(failure), str(failure)]), file=answers, flush=True)
        gc.collect(1)


async def _failure_of(order: roles.Order, dismissed: asyncio.Event) -> ColonnadeError | None:
    try:
        await getattr(roles, order["role"])(order, dismissed)
    except (ColonnadeError, OSError) as error:
        return explained(error)
    except Exception:
        return ColonnadeError(f"failed unexpectedly, which is a bug in Colonnade.\n{traceback.format_exc()}")
    return None


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the launcher's to handle
    keep_freed_memory()
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not pass for an answer
    # On Windows, a library that touches standard input as it loads would wait for the thread that is reading it.
    with open(os.devnull) as nothing:
        launcher = os.fdopen(os.dup(0))
        os.dup2(nothing.fileno(), 0)
    asyncio.run(work(sys.argv[1], launcher, channel))
