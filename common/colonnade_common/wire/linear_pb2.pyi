from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LinearPlan(_message.Message):
    __slots__ = ("outputs", "l2", "residual_scale", "memory", "curvature", "whiten")
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    L2_FIELD_NUMBER: _ClassVar[int]
    RESIDUAL_SCALE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    CURVATURE_FIELD_NUMBER: _ClassVar[int]
    WHITEN_FIELD_NUMBER: _ClassVar[int]
    outputs: int
    l2: float
    residual_scale: float
    memory: int
    curvature: float
    whiten: bool
    def __init__(self, outputs: _Optional[int] = ..., l2: _Optional[float] = ..., residual_scale: _Optional[float] = ..., memory: _Optional[int] = ..., curvature: _Optional[float] = ..., whiten: _Optional[bool] = ...) -> None: ...

class LinearStep(_message.Message):
    __slots__ = ("weights",)
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    weights: _link_pb2.Tensor
    def __init__(self, weights: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class LinearSlope(_message.Message):
    __slots__ = ("products",)
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    products: _link_pb2.Tensor
    def __init__(self, products: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class PartialScores(_message.Message):
    __slots__ = ("scores",)
    SCORES_FIELD_NUMBER: _ClassVar[int]
    scores: _link_pb2.Tensor
    def __init__(self, scores: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class LinearFinish(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
