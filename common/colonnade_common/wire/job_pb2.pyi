from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Offer(_message.Message):
    __slots__ = ("job", "request", "session", "model_job", "key_question", "proposal", "series", "ids", "digest", "person")
    JOB_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    MODEL_JOB_FIELD_NUMBER: _ClassVar[int]
    KEY_QUESTION_FIELD_NUMBER: _ClassVar[int]
    PROPOSAL_FIELD_NUMBER: _ClassVar[int]
    SERIES_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    PERSON_FIELD_NUMBER: _ClassVar[int]
    job: str
    request: str
    session: str
    model_job: str
    key_question: bytes
    proposal: str
    series: str
    ids: int
    digest: str
    person: str
    def __init__(self, job: _Optional[str] = ..., request: _Optional[str] = ..., session: _Optional[str] = ..., model_job: _Optional[str] = ..., key_question: _Optional[bytes] = ..., proposal: _Optional[str] = ..., series: _Optional[str] = ..., ids: _Optional[int] = ..., digest: _Optional[str] = ..., person: _Optional[str] = ...) -> None: ...

class Propose(_message.Message):
    __slots__ = ("offer",)
    OFFER_FIELD_NUMBER: _ClassVar[int]
    offer: Offer
    def __init__(self, offer: _Optional[_Union[Offer, _Mapping]] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("state", "name", "until", "approval", "lock", "inputs", "reason")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_PENDING: _ClassVar[Verdict.State]
        STATE_APPROVED: _ClassVar[Verdict.State]
        STATE_AUTOMATIC: _ClassVar[Verdict.State]
        STATE_WITHDRAWN: _ClassVar[Verdict.State]
        STATE_DECLINED: _ClassVar[Verdict.State]
    STATE_PENDING: Verdict.State
    STATE_APPROVED: Verdict.State
    STATE_AUTOMATIC: Verdict.State
    STATE_WITHDRAWN: Verdict.State
    STATE_DECLINED: Verdict.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_FIELD_NUMBER: _ClassVar[int]
    LOCK_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    state: Verdict.State
    name: str
    until: str
    approval: str
    lock: str
    inputs: str
    reason: str
    def __init__(self, state: _Optional[_Union[Verdict.State, str]] = ..., name: _Optional[str] = ..., until: _Optional[str] = ..., approval: _Optional[str] = ..., lock: _Optional[str] = ..., inputs: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Grant(_message.Message):
    __slots__ = ("scores", "show_owners", "show_cohort", "bits_approved", "bits_used", "changed", "bits_per_row", "shifted", "rare_rows")
    SCORES_FIELD_NUMBER: _ClassVar[int]
    SHOW_OWNERS_FIELD_NUMBER: _ClassVar[int]
    SHOW_COHORT_FIELD_NUMBER: _ClassVar[int]
    BITS_APPROVED_FIELD_NUMBER: _ClassVar[int]
    BITS_USED_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    BITS_PER_ROW_FIELD_NUMBER: _ClassVar[int]
    SHIFTED_FIELD_NUMBER: _ClassVar[int]
    RARE_ROWS_FIELD_NUMBER: _ClassVar[int]
    scores: bool
    show_owners: bool
    show_cohort: bool
    bits_approved: float
    bits_used: float
    changed: bool
    bits_per_row: float
    shifted: bool
    rare_rows: int
    def __init__(self, scores: _Optional[bool] = ..., show_owners: _Optional[bool] = ..., show_cohort: _Optional[bool] = ..., bits_approved: _Optional[float] = ..., bits_used: _Optional[float] = ..., changed: _Optional[bool] = ..., bits_per_row: _Optional[float] = ..., shifted: _Optional[bool] = ..., rare_rows: _Optional[int] = ...) -> None: ...

class Accept(_message.Message):
    __slots__ = ("checkpoints", "key_answer", "explained_columns", "reasons", "grant", "every", "columns", "memory_bytes")
    class ColumnsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    KEY_ANSWER_FIELD_NUMBER: _ClassVar[int]
    EXPLAINED_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    GRANT_FIELD_NUMBER: _ClassVar[int]
    EVERY_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    checkpoints: _containers.RepeatedCompositeFieldContainer[Checkpoint]
    key_answer: bytes
    explained_columns: int
    reasons: _containers.RepeatedScalarFieldContainer[str]
    grant: Grant
    every: str
    columns: _containers.ScalarMap[str, str]
    memory_bytes: float
    def __init__(self, checkpoints: _Optional[_Iterable[_Union[Checkpoint, _Mapping]]] = ..., key_answer: _Optional[bytes] = ..., explained_columns: _Optional[int] = ..., reasons: _Optional[_Iterable[str]] = ..., grant: _Optional[_Union[Grant, _Mapping]] = ..., every: _Optional[str] = ..., columns: _Optional[_Mapping[str, str]] = ..., memory_bytes: _Optional[float] = ...) -> None: ...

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
    __slots__ = ("train", "validation", "test", "rows")
    TRAIN_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_FIELD_NUMBER: _ClassVar[int]
    TEST_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    train: int
    validation: int
    test: int
    rows: _link_pb2.Tensor
    def __init__(self, train: _Optional[int] = ..., validation: _Optional[int] = ..., test: _Optional[int] = ..., rows: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Days(_message.Message):
    __slots__ = ("first", "last")
    FIRST_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    first: int
    last: int
    def __init__(self, first: _Optional[int] = ..., last: _Optional[int] = ...) -> None: ...

class Prepared(_message.Message):
    __slots__ = ("table_columns", "prepared_columns")
    TABLE_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    PREPARED_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    table_columns: int
    prepared_columns: int
    def __init__(self, table_columns: _Optional[int] = ..., prepared_columns: _Optional[int] = ...) -> None: ...

class Width(_message.Message):
    __slots__ = ("columns", "width", "layers", "ranked", "slots", "key", "marks", "groups", "constrained", "binned")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    RANKED_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    MARKS_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINED_FIELD_NUMBER: _ClassVar[int]
    BINNED_FIELD_NUMBER: _ClassVar[int]
    columns: int
    width: int
    layers: _containers.RepeatedScalarFieldContainer[int]
    ranked: int
    slots: int
    key: str
    marks: str
    groups: _containers.RepeatedScalarFieldContainer[str]
    constrained: bool
    binned: int
    def __init__(self, columns: _Optional[int] = ..., width: _Optional[int] = ..., layers: _Optional[_Iterable[int]] = ..., ranked: _Optional[int] = ..., slots: _Optional[int] = ..., key: _Optional[str] = ..., marks: _Optional[str] = ..., groups: _Optional[_Iterable[str]] = ..., constrained: _Optional[bool] = ..., binned: _Optional[int] = ...) -> None: ...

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

class Groups(_message.Message):
    __slots__ = ("rows", "titles", "binned")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    TITLES_FIELD_NUMBER: _ClassVar[int]
    BINNED_FIELD_NUMBER: _ClassVar[int]
    rows: int
    titles: _containers.RepeatedScalarFieldContainer[str]
    binned: bool
    def __init__(self, rows: _Optional[int] = ..., titles: _Optional[_Iterable[str]] = ..., binned: _Optional[bool] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
