from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Offer(_message.Message):
    __slots__ = ("job", "request", "session", "model_job", "key_question")
    JOB_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    MODEL_JOB_FIELD_NUMBER: _ClassVar[int]
    KEY_QUESTION_FIELD_NUMBER: _ClassVar[int]
    job: str
    request: str
    session: str
    model_job: str
    key_question: bytes
    def __init__(self, job: _Optional[str] = ..., request: _Optional[str] = ..., session: _Optional[str] = ..., model_job: _Optional[str] = ..., key_question: _Optional[bytes] = ...) -> None: ...

class Accept(_message.Message):
    __slots__ = ("checkpoints", "most_scores", "key_answer", "explained_columns", "reasons")
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    MOST_SCORES_FIELD_NUMBER: _ClassVar[int]
    KEY_ANSWER_FIELD_NUMBER: _ClassVar[int]
    EXPLAINED_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    checkpoints: _containers.RepeatedCompositeFieldContainer[Checkpoint]
    most_scores: int
    key_answer: bytes
    explained_columns: int
    reasons: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, checkpoints: _Optional[_Iterable[_Union[Checkpoint, _Mapping]]] = ..., most_scores: _Optional[int] = ..., key_answer: _Optional[bytes] = ..., explained_columns: _Optional[int] = ..., reasons: _Optional[_Iterable[str]] = ...) -> None: ...

class Resume(_message.Message):
    __slots__ = ("checkpoints",)
    class CheckpointsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    checkpoints: _containers.ScalarMap[str, int]
    def __init__(self, checkpoints: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Phase(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class Split(_message.Message):
    __slots__ = ("places", "train", "validation", "test")
    PLACES_FIELD_NUMBER: _ClassVar[int]
    TRAIN_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_FIELD_NUMBER: _ClassVar[int]
    TEST_FIELD_NUMBER: _ClassVar[int]
    places: _link_pb2.Tensor
    train: int
    validation: int
    test: int
    def __init__(self, places: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ..., train: _Optional[int] = ..., validation: _Optional[int] = ..., test: _Optional[int] = ...) -> None: ...

class Prepared(_message.Message):
    __slots__ = ("table_columns", "prepared_columns")
    TABLE_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    PREPARED_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    table_columns: int
    prepared_columns: int
    def __init__(self, table_columns: _Optional[int] = ..., prepared_columns: _Optional[int] = ...) -> None: ...

class Width(_message.Message):
    __slots__ = ("columns", "width", "layers")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    columns: int
    width: int
    layers: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, columns: _Optional[int] = ..., width: _Optional[int] = ..., layers: _Optional[_Iterable[int]] = ...) -> None: ...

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
    __slots__ = ("published",)
    PUBLISHED_FIELD_NUMBER: _ClassVar[int]
    published: str
    def __init__(self, published: _Optional[str] = ...) -> None: ...

class Classes(_message.Message):
    __slots__ = ("names", "sizes")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, names: _Optional[_Iterable[str]] = ..., sizes: _Optional[_Iterable[int]] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
