from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BinLayout(_message.Message):
    __slots__ = ("counts", "missing", "key")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    counts: _link_pb2.Tensor
    missing: _link_pb2.Tensor
    key: str
    def __init__(self, counts: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., missing: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., key: _Optional[str] = ...) -> None: ...

class RandomisedBins(_message.Message):
    __slots__ = ("bins",)
    BINS_FIELD_NUMBER: _ClassVar[int]
    bins: _link_pb2.Tensor
    def __init__(self, bins: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class ColumnGains(_message.Message):
    __slots__ = ("gains",)
    GAINS_FIELD_NUMBER: _ClassVar[int]
    gains: _link_pb2.Tensor
    def __init__(self, gains: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Sides(_message.Message):
    __slots__ = ("left",)
    LEFT_FIELD_NUMBER: _ClassVar[int]
    left: _link_pb2.Tensor
    def __init__(self, left: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...
