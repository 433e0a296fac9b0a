from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Screen(_message.Message):
    __slots__ = ("tags", "classes")
    TAGS_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    tags: _containers.RepeatedScalarFieldContainer[bytes]
    classes: bool
    def __init__(self, tags: _Optional[_Iterable[bytes]] = ..., classes: _Optional[bool] = ...) -> None: ...

class Candidates(_message.Message):
    __slots__ = ("count",)
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class Survivors(_message.Message):
    __slots__ = ("passed",)
    PASSED_FIELD_NUMBER: _ClassVar[int]
    passed: _link_pb2.Tensor
    def __init__(self, passed: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class SurvivorTags(_message.Message):
    __slots__ = ("tags",)
    TAGS_FIELD_NUMBER: _ClassVar[int]
    tags: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, tags: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Consent(_message.Message):
    __slots__ = ("granted", "room")
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    ROOM_FIELD_NUMBER: _ClassVar[int]
    granted: bool
    room: int
    def __init__(self, granted: _Optional[bool] = ..., room: _Optional[int] = ...) -> None: ...

class Eliminate(_message.Message):
    __slots__ = ("server_columns", "partners")
    class Partner(_message.Message):
        __slots__ = ("columns", "first")
        COLUMNS_FIELD_NUMBER: _ClassVar[int]
        FIRST_FIELD_NUMBER: _ClassVar[int]
        columns: int
        first: bool
        def __init__(self, columns: _Optional[int] = ..., first: _Optional[bool] = ...) -> None: ...
    SERVER_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    PARTNERS_FIELD_NUMBER: _ClassVar[int]
    server_columns: int
    partners: _containers.RepeatedCompositeFieldContainer[Eliminate.Partner]
    def __init__(self, server_columns: _Optional[int] = ..., partners: _Optional[_Iterable[_Union[Eliminate.Partner, _Mapping]]] = ...) -> None: ...

class OwnGram(_message.Message):
    __slots__ = ("gram",)
    GRAM_FIELD_NUMBER: _ClassVar[int]
    gram: _link_pb2.Tensor
    def __init__(self, gram: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Kept(_message.Message):
    __slots__ = ("kept",)
    KEPT_FIELD_NUMBER: _ClassVar[int]
    kept: _link_pb2.Tensor
    def __init__(self, kept: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...
