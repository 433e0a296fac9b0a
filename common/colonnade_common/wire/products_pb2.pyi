from colonnade_common.wire import link_pb2 as _link_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MaskedBlock(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _link_pb2.Tensor
    def __init__(self, values: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class ShareBlock(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _link_pb2.Tensor
    def __init__(self, values: _Optional[_Union[_link_pb2.Tensor, _Mapping]] = ...) -> None: ...

class MatrixShape(_message.Message):
    __slots__ = ("client", "serial", "rows", "columns")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    client: str
    serial: int
    rows: int
    columns: int
    def __init__(self, client: _Optional[str] = ..., serial: _Optional[int] = ..., rows: _Optional[int] = ..., columns: _Optional[int] = ...) -> None: ...

class DealProducts(_message.Message):
    __slots__ = ("matrix", "vectors")
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    VECTORS_FIELD_NUMBER: _ClassVar[int]
    matrix: MatrixShape
    vectors: int
    def __init__(self, matrix: _Optional[_Union[MatrixShape, _Mapping]] = ..., vectors: _Optional[int] = ...) -> None: ...

class DealCrossProduct(_message.Message):
    __slots__ = ("first", "second")
    FIRST_FIELD_NUMBER: _ClassVar[int]
    SECOND_FIELD_NUMBER: _ClassVar[int]
    first: MatrixShape
    second: MatrixShape
    def __init__(self, first: _Optional[_Union[MatrixShape, _Mapping]] = ..., second: _Optional[_Union[MatrixShape, _Mapping]] = ...) -> None: ...
