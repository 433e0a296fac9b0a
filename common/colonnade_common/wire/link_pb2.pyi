from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Inquiry(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Identity(_message.Message):
    __slots__ = ("certificate",)
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    certificate: bytes
    def __init__(self, certificate: _Optional[bytes] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("kind", "body", "remaining")
    KIND_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    kind: str
    body: bytes
    remaining: int
    def __init__(self, kind: _Optional[str] = ..., body: _Optional[bytes] = ..., remaining: _Optional[int] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol_version", "name", "session")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    name: str
    session: str
    def __init__(self, protocol_version: _Optional[int] = ..., name: _Optional[str] = ..., session: _Optional[str] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Abort(_message.Message):
    __slots__ = ("cause", "reason")
    class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CAUSE_FAILURE: _ClassVar[Abort.Cause]
        CAUSE_POLICY: _ClassVar[Abort.Cause]
        CAUSE_INTERRUPTION: _ClassVar[Abort.Cause]
    CAUSE_FAILURE: Abort.Cause
    CAUSE_POLICY: Abort.Cause
    CAUSE_INTERRUPTION: Abort.Cause
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    cause: Abort.Cause
    reason: str
    def __init__(self, cause: _Optional[_Union[Abort.Cause, str]] = ..., reason: _Optional[str] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("type", "shape", "data")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TYPE_UNSPECIFIED: _ClassVar[Tensor.Type]
        TYPE_FLOAT16: _ClassVar[Tensor.Type]
        TYPE_FLOAT32: _ClassVar[Tensor.Type]
        TYPE_FLOAT64: _ClassVar[Tensor.Type]
        TYPE_UINT8: _ClassVar[Tensor.Type]
        TYPE_UINT16: _ClassVar[Tensor.Type]
        TYPE_INT32: _ClassVar[Tensor.Type]
        TYPE_INT64: _ClassVar[Tensor.Type]
        TYPE_UINT64: _ClassVar[Tensor.Type]
        TYPE_BIT: _ClassVar[Tensor.Type]
    TYPE_UNSPECIFIED: Tensor.Type
    TYPE_FLOAT16: Tensor.Type
    TYPE_FLOAT32: Tensor.Type
    TYPE_FLOAT64: Tensor.Type
    TYPE_UINT8: Tensor.Type
    TYPE_UINT16: Tensor.Type
    TYPE_INT32: Tensor.Type
    TYPE_INT64: Tensor.Type
    TYPE_UINT64: Tensor.Type
    TYPE_BIT: Tensor.Type
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    type: Tensor.Type
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, type: _Optional[_Union[Tensor.Type, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...
