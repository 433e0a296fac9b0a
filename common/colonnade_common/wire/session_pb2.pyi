from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StartSession(_message.Message):
    __slots__ = ("members", "online", "tell_clients", "link")
    class Member(_message.Message):
        __slots__ = ("name", "certificate_name", "group", "optional")
        NAME_FIELD_NUMBER: _ClassVar[int]
        CERTIFICATE_NAME_FIELD_NUMBER: _ClassVar[int]
        GROUP_FIELD_NUMBER: _ClassVar[int]
        OPTIONAL_FIELD_NUMBER: _ClassVar[int]
        name: str
        certificate_name: str
        group: int
        optional: bool
        def __init__(self, name: _Optional[str] = ..., certificate_name: _Optional[str] = ..., group: _Optional[int] = ..., optional: _Optional[bool] = ...) -> None: ...
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    ONLINE_FIELD_NUMBER: _ClassVar[int]
    TELL_CLIENTS_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[StartSession.Member]
    online: bool
    tell_clients: bool
    link: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, members: _Optional[_Iterable[_Union[StartSession.Member, _Mapping]]] = ..., online: _Optional[bool] = ..., tell_clients: _Optional[bool] = ..., link: _Optional[_Iterable[str]] = ...) -> None: ...

class SessionStarted(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: str
    def __init__(self, session: _Optional[str] = ...) -> None: ...

class MaskSeed(_message.Message):
    __slots__ = ("seed",)
    SEED_FIELD_NUMBER: _ClassVar[int]
    seed: bytes
    def __init__(self, seed: _Optional[bytes] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("most_ids", "min_rows", "min_match")
    MOST_IDS_FIELD_NUMBER: _ClassVar[int]
    MIN_ROWS_FIELD_NUMBER: _ClassVar[int]
    MIN_MATCH_FIELD_NUMBER: _ClassVar[int]
    most_ids: int
    min_rows: int
    min_match: float
    def __init__(self, most_ids: _Optional[int] = ..., min_rows: _Optional[int] = ..., min_match: _Optional[float] = ...) -> None: ...

class TrafficReport(_message.Message):
    __slots__ = ("flows",)
    class Flow(_message.Message):
        __slots__ = ("sender", "receiver", "phase", "payload_bytes", "socket_bytes", "messages")
        SENDER_FIELD_NUMBER: _ClassVar[int]
        RECEIVER_FIELD_NUMBER: _ClassVar[int]
        PHASE_FIELD_NUMBER: _ClassVar[int]
        PAYLOAD_BYTES_FIELD_NUMBER: _ClassVar[int]
        SOCKET_BYTES_FIELD_NUMBER: _ClassVar[int]
        MESSAGES_FIELD_NUMBER: _ClassVar[int]
        sender: str
        receiver: str
        phase: str
        payload_bytes: int
        socket_bytes: int
        messages: int
        def __init__(self, sender: _Optional[str] = ..., receiver: _Optional[str] = ..., phase: _Optional[str] = ..., payload_bytes: _Optional[int] = ..., socket_bytes: _Optional[int] = ..., messages: _Optional[int] = ...) -> None: ...
    FLOWS_FIELD_NUMBER: _ClassVar[int]
    flows: _containers.RepeatedCompositeFieldContainer[TrafficReport.Flow]
    def __init__(self, flows: _Optional[_Iterable[_Union[TrafficReport.Flow, _Mapping]]] = ...) -> None: ...

class CloseSession(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
