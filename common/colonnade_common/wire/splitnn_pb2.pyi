from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TrainingPlan(_message.Message):
    __slots__ = ("settings", "order_seed", "turns")
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    ORDER_SEED_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    settings: str
    order_seed: int
    turns: _link_pb2.Tensor
    def __init__(self, settings: _Optional[str] = ..., order_seed: _Optional[int] = ..., turns: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Cut(_message.Message):
    __slots__ = ("width",)
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    width: int
    def __init__(self, width: _Optional[int] = ...) -> None: ...

class Pretrain(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Pretrained(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Turn(_message.Message):
    __slots__ = ("epoch", "index")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    index: int
    def __init__(self, epoch: _Optional[int] = ..., index: _Optional[int] = ...) -> None: ...

class Coded(_message.Message):
    __slots__ = ("numbers", "low", "step")
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    numbers: _link_pb2.Tensor
    low: _link_pb2.Tensor
    step: _link_pb2.Tensor
    def __init__(self, numbers: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., low: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., step: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Embedding(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: Coded
    def __init__(self, values: _Optional[_Union[Coded, _Mapping]] = ...) -> None: ...

class Gradient(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: Coded
    def __init__(self, values: _Optional[_Union[Coded, _Mapping]] = ...) -> None: ...

class Embed(_message.Message):
    __slots__ = ("part",)
    class Part(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PART_TRAIN: _ClassVar[Embed.Part]
        PART_VALIDATION: _ClassVar[Embed.Part]
    PART_TRAIN: Embed.Part
    PART_VALIDATION: Embed.Part
    PART_FIELD_NUMBER: _ClassVar[int]
    part: Embed.Part
    def __init__(self, part: _Optional[_Union[Embed.Part, str]] = ...) -> None: ...

class KeepBest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FinishTraining(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
