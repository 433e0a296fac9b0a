"""A TCP relay on loopback that acts at an exact point of a job, however fast or slow the machine is."""

import socket
import threading
from concurrent.futures import Future
from contextlib import suppress

from colonnade_common.config.links import host_and_port


class Gate:
    def __init__(self, target):
        self._script, self._outcome, self._turn = iter(()), Future(), threading.Lock()
        self._ends = []
        self._target = host_and_port(target)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def follow(self, script):
        """Run a generator that holds up traffic towards the target, and lets one piece pass at each `yield`.

        Return a future of its result.
        """
        with self._turn:
            self._script, self._outcome = script, Future()
            return self._outcome

    def cut(self):
        """Drop every connection, since a client keeps a spare one for the next job. Return whether any was up."""
        was_up, ends, self._ends = False, self._ends, []
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
                was_up = True
        return was_up

    def _advance(self):
        with self._turn:
            try:
                if not self._outcome.done():
                    next(self._script)
            except StopIteration as end:
                self._outcome.set_result(end.value)
            except Exception as error:
                self._outcome.set_exception(error)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, caller):
        with suppress(OSError), caller, socket.create_connection(self._target) as target:
            self._ends += caller, target
            for end in caller, target:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=_pump, args=[target, caller, lambda: None], daemon=True)
            back.start()
            _pump(caller, target, self._advance)
            back.join()


def _pump(source, sink, hook):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            hook()
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
