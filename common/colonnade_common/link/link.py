"""One side of a stream of typed messages. Chunking, deadlines, limits and byte counts live here, not in protocols."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message
from numpy.typing import DTypeLike

from colonnade_common.arrays import Array
from colonnade_common.config.links import LinkSettings
from colonnade_common.errors import AbsentError, ColonnadeError, LinkLostError, PeerError, PolicyError
from colonnade_common.link import transcript
from colonnade_common.link.tensors import unpack
from colonnade_common.link.traffic import Flow, Meter
from colonnade_common.wire.link_pb2 import Abort, Frame, Tensor

PROTOCOL_VERSION = 3
FRAME_BYTES = 1 << 20  # well under gRPC's 4 MiB, and large enough that framing costs nothing
MESSAGE_BYTES = 1 << 28  # the tags of 16 million IDs; protocols send larger arrays in blocks
_BACKLOG_BYTES = 1 << 25  # stop reading ahead here, so that flow control slows a fast sender
_BOOKKEEPING_BYTES = 128  # what a waiting message costs beyond its body
_FAREWELL_SECONDS = 2.0
_REASON_CHARACTERS = 1000
_KIND_CHARACTERS = 64

# grpc.aio reports a write to a finished call in several ways, and does not export the base of them all.
_STREAM_ERRORS = (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError, grpc._cython.cygrpc.InternalError)  # type: ignore[attr-defined]

M = TypeVar("M", bound=Message)
T = TypeVar("T")


class Stream(Protocol):
    """Carries serialised frames. gRPC would log a frame that it cannot parse and pass it off as the stream's end."""

    async def read(self) -> Any: ...
    async def write(self, message: bytes, /) -> None: ...


class Link:
    """Sends and receives whole messages. A task reads ahead, so two sides that send at once cannot deadlock."""

    def __init__(
        self,
        stream: Stream,
        *,
        local: str,
        peer: str,
        meter: Meter,
        link_settings: LinkSettings,
        hang_up: Callable[[], Awaitable[None]],
    ) -> None:
        self.local, self.peer, self.meter = local, peer, meter
        self.link_settings = link_settings
        self.failure: ColonnadeError | None = None
        # Hears the size of each message before it is sent or used, and may raise to forbid that.
        self.on_message: Callable[[int], None] = lambda size: None
        self._stream, self._hang_up = stream, hang_up
        self._inbox: deque[tuple[str, bytes]] = deque()
        self._backlog = self._bulk_bytes = 0
        self._arrival, self._room, self._ended = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._writing = asyncio.Lock()
        self._frame_in_flight: asyncio.Task[None] | None = None
        self._closed = False
        self._onward: Link | None = None
        self._reader = asyncio.create_task(self._read_ahead())

    async def send(self, message: Message) -> None:
        await self._send(message.DESCRIPTOR.name, message.SerializeToString())

    async def send_block(self, kind: type[Message], data: bytes) -> None:
        """Send a `Masked` or a `Dealt`, whose body is its `data` as it stands."""
        await self._send(kind.DESCRIPTOR.name, data)

    async def _send(self, kind: str, body: bytes) -> None:
        if len(body) > MESSAGE_BYTES:
            raise PeerError(f"a {kind} for {self.peer} would pass the limit of {MESSAGE_BYTES >> 20} MiB a message.")
        if self.failure:
            raise self.failure
        self.on_message(len(body))
        await self._in_time(self._write(kind, body))

    async def drain(self) -> None:
        """Wait until the last block has left. `close` allows it only a moment."""
        await self._in_time(self._flush())

    async def _in_time(self, writing: Awaitable[None]) -> None:
        try:
            async with asyncio.timeout(self.link_settings.reply_seconds):
                await writing
        except TimeoutError:
            raise self._too_slow() from None
        except _STREAM_ERRORS:
            # The peer may have said why it left.
            await self._wait_for_end()
            raise self.failure or self._lost() from None

    async def receive(self, kind: type[M], *, seconds: float | None = None) -> M:
        """Return the next message, which must be a `kind`, within `seconds` (default: `network.reply_seconds`)."""
        message: M = await self.receive_any(kind, seconds=seconds)
        return message

    async def receive_any(self, *kinds: type[Message], seconds: float | None = None) -> Any:
        return self._parse(*await self._receive(kinds, seconds))

    async def receive_block(self, kind: type[Message]) -> bytes:
        return (await self._receive([kind], None))[1]

    async def _receive(self, kinds: Sequence[type[Message]], seconds: float | None) -> tuple[type[Message], bytes]:
        if not self._inbox and not self.failure:
            self._arrival.clear()
            try:
                async with asyncio.timeout(seconds or self.link_settings.reply_seconds):
                    await self._arrival.wait()
            except TimeoutError:
                raise self._too_slow(seconds) from None
        if not self._inbox:
            raise self.failure or self._lost()
        name, body = self._inbox.popleft()
        self._backlog -= len(body) + _BOOKKEEPING_BYTES
        self._room.set()
        self._note(name, body)
        self.on_message(len(body))
        for kind in kinds:
            if name == kind.DESCRIPTOR.name:
                return kind, body
        due = " or ".join(kind.DESCRIPTOR.name for kind in kinds)
        raise self.violation(f"{name[:40]!r} where {due} was due")

    def array(self, tensor: Tensor, dtype: DTypeLike, shape: Sequence[int | None]) -> Array:
        """Return a received array, read-only, once its type, shape (`None`: any length) and finiteness are checked."""
        try:
            return unpack(tensor, dtype, shape)
        except ValueError as fault:
            raise self.violation(str(fault)) from None

    def violation(self, what: str, *, suspects: Sequence["Link"] = ()) -> PeerError:
        """Return the error for a peer that sent `what`, or for one of `suspects`."""
        who = " or ".join(link.peer for link in suspects or [self])
        return PeerError(f"{who} broke the protocol: it sent {what}. Check that it runs the same release.")

    def splice(self, other: "Link") -> None:
        """From now on, pass each message that arrives on one of the two links to the other, unread."""
        self._onward, other._onward = other, self

    def flows(self) -> list[Flow]:
        return self.meter.flows(self.local, self.peer)

    def fail(self, failure: ColonnadeError) -> None:
        """Make every later use of the link raise `failure`, once the messages that have arrived are read."""
        self.failure = self.failure or failure
        self._arrival.set()
        self._ended.set()

    async def ended(self) -> ColonnadeError:
        """Wait until the peer leaves or the link drops, and return why."""
        await self._ended.wait()
        return self.failure or self._lost()

    async def close(self, error: BaseException | None = None) -> None:
        """Hang up. If `error` is the reason, tell the peer as much of it as is public."""
        if self._closed:
            return
        self._closed = True
        self._room.set()
        with suppress(TimeoutError, *_STREAM_ERRORS):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                if error is not None:
                    # Also on a link that has failed: a peer that broke the protocol is still there to be told.
                    await self._write(Abort.DESCRIPTOR.name, _abort_for(error).SerializeToString())
                elif not self.failure:
                    await self._flush()
        self.fail(self._lost())
        self.meter.close()
        try:
            await self._hang_up()
        finally:
            self._reader.cancel()

    async def _write(self, kind: str, body: bytes) -> None:
        async with self._writing:
            for start in range(0, len(body) or 1, FRAME_BYTES):
                end = min(start + FRAME_BYTES, len(body))
                frame = Frame(kind="" if start else kind, body=body[start:end], remaining=len(body) - end)
                leaving = await self._start_writing(frame)
                # Waiting for a block to leave would add a wake-up to every round. The next frame waits instead.
                await (asyncio.sleep(0) if kind in transcript.BULK else asyncio.shield(leaving))
        self.meter.sent(len(body))

    async def _start_writing(self, frame: Frame) -> asyncio.Task[None]:
        # A cancelled write ruins gRPC's call, and with it the Abort that should follow. So a frame outlives its sender.
        await self._flush()
        self._frame_in_flight = asyncio.create_task(self._stream.write(frame.SerializeToString()))
        # If it fails once its sender has gone, asyncio need not log that: the reader reports the lost link.
        self._frame_in_flight.add_done_callback(lambda write: write.cancelled() or write.exception())
        return self._frame_in_flight

    async def _flush(self) -> None:
        """No frame may follow one that failed: blocks have no numbers, so the gap would not show."""
        if write := self._frame_in_flight:
            if not write.done():
                await asyncio.wait([write])
            if not write.cancelled():
                write.result()

    async def _read_ahead(self) -> None:
        try:
            while message := await self._read_message():
                kind, body = message
                if self._onward:
                    await self._onward._write(kind, body)
                    continue
                if kind == Abort.DESCRIPTOR.name:
                    self._note(kind, body)
                    raise self._failure_for(self._parse(Abort, body))
                if self._closed:  # a peer that is held up in a write would not notice the end
                    continue
                self._inbox.append(message)
                self._backlog += len(body) + _BOOKKEEPING_BYTES
                self._arrival.set()
                while self._backlog > _BACKLOG_BYTES and not self._closed:
                    self._room.clear()
                    await self._room.wait()
        except ColonnadeError as failure:
            self.fail(failure)
        except _STREAM_ERRORS:
            pass
        finally:
            self.fail(self._lost())

    async def _read_message(self) -> tuple[str, bytes] | None:
        if (frame := await self._read_frame()) is None:
            return None
        kind, pieces, remaining = frame.kind, [frame.body], frame.remaining
        if not 0 < len(kind) <= _KIND_CHARACTERS:
            raise self.violation("a message without a proper name")
        if len(pieces[0]) > FRAME_BYTES or len(pieces[0]) + remaining > MESSAGE_BYTES:
            raise self.violation(
                f"more than the limit of {FRAME_BYTES >> 20} MiB a frame or {MESSAGE_BYTES >> 20} MiB a message"
            )
        while remaining:
            if (frame := await self._read_frame()) is None:
                return None
            pieces.append(frame.body)
            if frame.kind == Abort.DESCRIPTOR.name:  # the sender was interrupted within a message
                return frame.kind, pieces[-1]
            if frame.kind or len(pieces[-1]) != min(remaining, FRAME_BYTES):
                raise self.violation("frames that do not add up to a message")
            remaining -= len(pieces[-1])
        return kind, b"".join(pieces)

    async def _read_frame(self) -> Frame | None:
        data = await self._stream.read()
        return self._parse(Frame, data) if isinstance(data, bytes) else None

    def _parse(self, kind: type[M], body: bytes) -> M:
        try:
            return kind.FromString(body)
        except DecodeError:
            raise self.violation(f"a malformed {kind.DESCRIPTOR.name}") from None

    def _note(self, kind: str, body: bytes) -> None:
        self.meter.received(len(body))
        if kind in transcript.BULK:
            self._bulk_bytes += len(body)
            if self._bulk_bytes > 1e6 * (self.link_settings.transcript_megabytes or math.inf):
                return
        if folder := self.link_settings.transcripts:
            transcript.record(transcript.transcript_path(folder, receiver=self.local, sender=self.peer), kind, body)

    async def _wait_for_end(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), _FAREWELL_SECONDS)

    def _failure_for(self, abort: Abort) -> ColonnadeError:
        reason = "".join(filter(str.isprintable, abort.reason[:_REASON_CHARACTERS]))
        kind = {Abort.CAUSE_POLICY: PolicyError, Abort.CAUSE_INTERRUPTION: LinkLostError}.get(abort.cause, PeerError)
        return kind(f"{self.peer}: {reason}")

    def _lost(self) -> LinkLostError:
        return LinkLostError(f"the link to {self.peer} dropped.")

    def _too_slow(self, seconds: float | None = None) -> PeerError:
        if seconds:
            return AbsentError(f"{self.peer} did not answer within {seconds:g} s.")
        return AbsentError(
            f"{self.peer} did not answer within {self.link_settings.reply_seconds:g} s. "
            "If it needs longer, raise reply_seconds under [network]."
        )


def _abort_for(error: BaseException) -> Abort:
    if isinstance(error, asyncio.CancelledError):
        return Abort(cause=Abort.CAUSE_INTERRUPTION, reason="was told to stop.")
    if not isinstance(error, ColonnadeError):
        return Abort(reason=ColonnadeError.default_public)
    causes = {PolicyError: Abort.CAUSE_POLICY, LinkLostError: Abort.CAUSE_INTERRUPTION}
    return Abort(cause=causes.get(type(error), Abort.CAUSE_FAILURE), reason=error.public)


async def gather(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Run `steps` together and return their results in order. The first failure cancels the rest."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
