"""A record of every message that a party receives, for audits and for `colonnade leakage`."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from google.protobuf import proto
from google.protobuf.message import Message

from colonnade_common import wire
from colonnade_common.wire.link_pb2 import Frame


def transcript_path(folder: Path, *, receiver: str, sender: str) -> Path:
    return folder / f"{receiver}.from.{sender}.frames"


def record(path: Path, kind: str, body: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Transcripts hold seeds and keys.
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
        proto.serialize_length_prefixed(Frame(kind=kind, body=body), file)  # type: ignore[arg-type]


def replay(folder: Path, *, receiver: str, sender: str) -> Iterator[Message]:
    """Yield what `receiver` got from `sender`, in order."""
    modules = [import_module(f"{wire.__name__}.{module.name}") for module in iter_modules(wire.__path__)]
    classes = {name: getattr(module, name) for module in modules for name in module.DESCRIPTOR.message_types_by_name}
    with transcript_path(folder, receiver=receiver, sender=sender).open("rb") as file:
        while (frame := proto.parse_length_prefixed(Frame, file)) is not None:  # type: ignore[arg-type]
            yield classes[frame.kind].FromString(frame.body)
