from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Offer(_message.Message):
    __slots__ = ("job", "request", "session", "checkpoints", "model_job")
    class CheckpointsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    MODEL_JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    request: str
    session: str
    checkpoints: _containers.ScalarMap[str, int]
    model_job: str
    def __init__(self, job: _Optional[str] = ..., request: _Optional[str] = ..., session: _Optional[str] = ..., checkpoints: _Optional[_Mapping[str, int]] = ..., model_job: _Optional[str] = ...) -> None: ...

class Accept(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Phase(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class Split(_message.Message):
    __slots__ = ("train", "validation")
    TRAIN_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_FIELD_NUMBER: _ClassVar[int]
    train: _link_pb2.Tensor
    validation: _link_pb2.Tensor
    def __init__(self, train: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., validation: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Prepared(_message.Message):
    __slots__ = ("table_columns", "prepared_columns")
    TABLE_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    PREPARED_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    table_columns: int
    prepared_columns: int
    def __init__(self, table_columns: _Optional[int] = ..., prepared_columns: _Optional[int] = ...) -> None: ...

class Checkpoint(_message.Message):
    __slots__ = ("stage", "serial")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    stage: str
    serial: int
    def __init__(self, stage: _Optional[str] = ..., serial: _Optional[int] = ...) -> None: ...

class Checkpointed(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Saved(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Done(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
