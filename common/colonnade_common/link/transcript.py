"""A record of every message that a party receives, for audits and for `colonnade leakage`.

A kill or a full disk can leave half a frame at the end of a file, and whatever followed it would be unreadable.
So a transcript comes in parts, and a process appends only to a part that it began and has written whole.
"""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from google.protobuf import proto
from google.protobuf.message import DecodeError, Message

from colonnade_common import wire
from colonnade_common.errors import DataError
from colonnade_common.storage.files import make_folder
from colonnade_common.wire.link_pb2 import Frame

ENGINE = "_engine"  # no party can have this name
BULK = ("Masked", "Dealt")

_own_parts: dict[Path, Path] = {}


def transcript_path(folder: Path, *, receiver: str, sender: str) -> Path:
    """Name the first part. The others add `.2`, `.3` and so on."""
    return folder / f"{receiver}.from.{sender}.frames"


def record(path: Path, kind: str, body: bytes) -> None:
    make_folder(path.parent)
    part = _own_parts.pop(path, None) or _next_part(path)
    # Transcripts hold seeds and keys.
    with open(os.open(part, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
        proto.serialize_length_prefixed(Frame(kind=kind, body=body), file)  # type: ignore[arg-type]
    _own_parts[path] = part


def replay(folder: Path, *, receiver: str, sender: str) -> Iterator[Message]:
    """Yield what `receiver` got from `sender`, in order."""
    modules = [import_module(f"{wire.__name__}.{module.name}") for module in iter_modules(wire.__path__)]
    classes = {name: getattr(module, name) for module in modules for name in module.DESCRIPTOR.message_types_by_name}
    path = transcript_path(folder, receiver=receiver, sender=sender)
    for _, part in _parts(path) or [(1, path)]:
        for frame in _whole_frames(part):
            kind = classes[frame.kind]
            yield kind(data=frame.body) if frame.kind in BULK else kind.FromString(frame.body)


def _parts(path: Path) -> list[tuple[int, Path]]:
    later = [(int(part.suffix[1:]), part) for part in path.parent.glob(f"{path.name}.*") if part.suffix[1:].isdecimal()]
    return sorted([(1, path), *later] if path.exists() else later)


def _next_part(path: Path) -> Path:
    parts = _parts(path)
    return path.with_name(f"{path.name}.{parts[-1][0] + 1}") if parts else path


def _whole_frames(part: Path) -> Iterator[Frame]:
    with part.open("rb") as file:
        try:
            while (frame := proto.parse_length_prefixed(Frame, file)) is not None:  # type: ignore[arg-type]
                yield frame
        except (DecodeError, ValueError):
            # A message is recorded before it is used, so one that is cut short at the end was never acted on.
            if file.read(1):
                raise DataError(f"the transcript {part} is damaged.") from None
