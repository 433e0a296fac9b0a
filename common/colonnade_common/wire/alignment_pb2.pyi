from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TagKey(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    def __init__(self, key: _Optional[bytes] = ...) -> None: ...

class Tags(_message.Message):
    __slots__ = ("tags",)
    TAGS_FIELD_NUMBER: _ClassVar[int]
    tags: _link_pb2.Tensor
    def __init__(self, tags: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class LinkStart(_message.Message):
    __slots__ = ("rows", "chance", "weights")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    CHANCE_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    chance: _link_pb2.Tensor
    weights: _containers.RepeatedCompositeFieldContainer[_link_pb2.Tensor]
    def __init__(self, rows: _Optional[int] = ..., chance: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., weights: _Optional[_Iterable[_Union[_link_pb2.Tensor, _Mapping]]] = ...) -> None: ...

class Matches(_message.Message):
    __slots__ = ("shared", "clients")
    class Client(_message.Message):
        __slots__ = ("places", "rows", "held", "ambiguous", "expected_false", "weights")
        PLACES_FIELD_NUMBER: _ClassVar[int]
        ROWS_FIELD_NUMBER: _ClassVar[int]
        HELD_FIELD_NUMBER: _ClassVar[int]
        AMBIGUOUS_FIELD_NUMBER: _ClassVar[int]
        EXPECTED_FALSE_FIELD_NUMBER: _ClassVar[int]
        WEIGHTS_FIELD_NUMBER: _ClassVar[int]
        places: _link_pb2.Tensor
        rows: int
        held: int
        ambiguous: int
        expected_false: float
        weights: _link_pb2.Tensor
        def __init__(self, places: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., rows: _Optional[int] = ..., held: _Optional[int] = ..., ambiguous: _Optional[int] = ..., expected_false: _Optional[float] = ..., weights: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...
    SHARED_FIELD_NUMBER: _ClassVar[int]
    CLIENTS_FIELD_NUMBER: _ClassVar[int]
    shared: _link_pb2.Tensor
    clients: _containers.RepeatedCompositeFieldContainer[Matches.Client]
    def __init__(self, shared: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., clients: _Optional[_Iterable[_Union[Matches.Client, _Mapping]]] = ...) -> None: ...

class Places(_message.Message):
    __slots__ = ("places",)
    PLACES_FIELD_NUMBER: _ClassVar[int]
    places: _containers.RepeatedCompositeFieldContainer[_link_pb2.Tensor]
    def __init__(self, places: _Optional[_Iterable[_Union[_link_pb2.Tensor, _Mapping]]] = ...) -> None: ...

class Points(_message.Message):
    __slots__ = ("points",)
    POINTS_FIELD_NUMBER: _ClassVar[int]
    points: _link_pb2.Tensor
    def __init__(self, points: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...
