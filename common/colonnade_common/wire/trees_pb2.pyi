from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BinRequest(_message.Message):
    __slots__ = ("bins",)
    BINS_FIELD_NUMBER: _ClassVar[int]
    bins: int
    def __init__(self, bins: _Optional[int] = ...) -> None: ...

class BinLayout(_message.Message):
    __slots__ = ("counts", "missing", "randomised")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    RANDOMISED_FIELD_NUMBER: _ClassVar[int]
    counts: _link_pb2.Tensor
    missing: _link_pb2.Tensor
    randomised: bool
    def __init__(self, counts: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., missing: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., randomised: _Optional[bool] = ...) -> None: ...

class SendBins(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RandomisedBins(_message.Message):
    __slots__ = ("bins",)
    BINS_FIELD_NUMBER: _ClassVar[int]
    bins: _link_pb2.Tensor
    def __init__(self, bins: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class HistogramRequest(_message.Message):
    __slots__ = ("nodes",)
    NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: int
    def __init__(self, nodes: _Optional[int] = ...) -> None: ...

class SidesRequest(_message.Message):
    __slots__ = ("splits",)
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    splits: _link_pb2.Tensor
    def __init__(self, splits: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Sides(_message.Message):
    __slots__ = ("right",)
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    right: _link_pb2.Tensor
    def __init__(self, right: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class RoundDone(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ForestDone(_message.Message):
    __slots__ = ("splits", "gains")
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    GAINS_FIELD_NUMBER: _ClassVar[int]
    splits: _link_pb2.Tensor
    gains: _link_pb2.Tensor
    def __init__(self, splits: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., gains: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...
