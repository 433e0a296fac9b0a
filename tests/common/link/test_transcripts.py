import errno
import subprocess
import sys

import pytest

from colonnade_common.errors import DataError
from colonnade_common.link import transcript
from colonnade_common.wire.link_pb2 import Tensor

ENDS = {"receiver": "server", "sender": "lab"}


def record(folder, data, ends=ENDS):
    transcript.record(transcript.transcript_path(folder, **ends), "Tensor", Tensor(data=data).SerializeToString())


def replayed(folder):
    return [message.data for message in transcript.replay(folder, **ENDS)]


def test_a_party_killed_at_any_byte_of_a_record_loses_no_other_message(tmp_path):
    long = bytes(200)  # its length takes two bytes
    record(tmp_path, b"before")
    path = transcript.transcript_path(tmp_path, **ENDS)
    start = path.stat().st_size
    record(tmp_path, long)
    whole = path.read_bytes()

    for cut in range(start, len(whole) + 1):
        left = transcript.transcript_path(tmp_path / str(cut), **ENDS)
        left.parent.mkdir()
        left.write_bytes(whole[:cut])
        kept = [b"before", long] if cut == len(whole) else [b"before"]
        record(left.parent, b"after")
        assert replayed(left.parent) == [*kept, b"after"]
        assert left.read_bytes() == whole[:cut]


def test_the_records_of_many_restarts_replay_in_order(tmp_path):
    program = (
        "import sys; from pathlib import Path; from colonnade_common.link.transcript import record;"
        "record(Path(sys.argv[1]), 'Tensor', bytes.fromhex(sys.argv[2]))"
    )
    path, sent = transcript.transcript_path(tmp_path, **ENDS), [bytes([number]) for number in range(11)]
    record(tmp_path, b"another sender's", {**ENDS, "sender": "lab2"})
    for data in sent:
        subprocess.run([sys.executable, "-c", program, path, Tensor(data=data).SerializeToString().hex()], check=True)
    assert replayed(tmp_path) == sent
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


def test_a_disk_that_was_full_for_a_while_spoils_no_later_record(tmp_path, monkeypatch):
    def write_half(_frame, file):
        file.write(b"\x20half")
        raise OSError(errno.ENOSPC, "No space left on device")

    record(tmp_path, b"before")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(transcript.proto, "serialize_length_prefixed", write_half)
        record(tmp_path, b"lost")
    record(tmp_path, b"after")
    assert replayed(tmp_path) == [b"before", b"after"]


def test_damage_before_the_end_is_not_taken_for_a_kill(tmp_path):
    record(tmp_path, b"message")
    path = transcript.transcript_path(tmp_path, **ENDS)
    path.write_bytes(b"\x03\xff\xff\xff" + path.read_bytes())
    with pytest.raises(DataError, match=r"server\.from\.lab\.frames is damaged"):
        replayed(tmp_path)
