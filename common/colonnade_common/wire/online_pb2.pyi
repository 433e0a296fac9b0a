from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Registered(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Try(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: int
    def __init__(self, ids: _Optional[int] = ...) -> None: ...

class Permit(_message.Message):
    __slots__ = ("ids", "sealed")
    IDS_FIELD_NUMBER: _ClassVar[int]
    SEALED_FIELD_NUMBER: _ClassVar[int]
    ids: int
    sealed: bytes
    def __init__(self, ids: _Optional[int] = ..., sealed: _Optional[bytes] = ...) -> None: ...

class Lookup(_message.Message):
    __slots__ = ("tags", "permits", "keys")
    class PermitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    TAGS_FIELD_NUMBER: _ClassVar[int]
    PERMITS_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    tags: _link_pb2.Tensor
    permits: _containers.ScalarMap[str, bytes]
    keys: _containers.RepeatedCompositeFieldContainer[_link_pb2.Tensor]
    def __init__(self, tags: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., permits: _Optional[_Mapping[str, bytes]] = ..., keys: _Optional[_Iterable[_Union[_link_pb2.Tensor, _Mapping]]] = ...) -> None: ...

class Found(_message.Message):
    __slots__ = ("usable", "supplied", "notes")
    USABLE_FIELD_NUMBER: _ClassVar[int]
    SUPPLIED_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    usable: _link_pb2.Tensor
    supplied: _containers.RepeatedCompositeFieldContainer[_link_pb2.Tensor]
    notes: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, usable: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., supplied: _Optional[_Iterable[_Union[_link_pb2.Tensor, _Mapping]]] = ..., notes: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Ask(_message.Message):
    __slots__ = ("note", "tried")
    NOTE_FIELD_NUMBER: _ClassVar[int]
    TRIED_FIELD_NUMBER: _ClassVar[int]
    note: bytes
    tried: int
    def __init__(self, note: _Optional[bytes] = ..., tried: _Optional[int] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("refused", "stale")
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    refused: _link_pb2.Tensor
    stale: bool
    def __init__(self, refused: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., stale: _Optional[bool] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("kept",)
    KEPT_FIELD_NUMBER: _ClassVar[int]
    kept: _link_pb2.Tensor
    def __init__(self, kept: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...
