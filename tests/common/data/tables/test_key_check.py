import pytest

from colonnade_common.alignment.key_check import KeyCheck, answer_key_check
from colonnade_common.config.table import TableSettings
from colonnade_common.errors import ConfigError, PeerError

SERVER = TableSettings(id=["site", "patient"])


def verify(**client):
    check = KeyCheck(SERVER)
    check.verify(answer_key_check(TableSettings(**client), check.question), client="lab")


@pytest.mark.parametrize(
    ("client", "message"),
    [
        ({"id": ["patient", "site"]}, "another order at lab"),
        ({"id": ["mrn", "SITE"]}, "its part 2 is the server's part 1"),
        ({"id": "patient"}, "1 of the columns at lab, and 2 at the server"),
        ({"id": ["site", "patient"], "id_match": "loose"}, 'lab has id_match = "loose"'),
    ],
)
def test_a_key_that_is_made_otherwise_is_refused_without_a_name(client, message):
    verify(id=["site", "patient"])
    verify(id=["hospital", "mrn"])
    with pytest.raises(ConfigError, match=message) as caught:
        verify(**client)
    assert not any(name in caught.value.public for name in ("site", "patient", "mrn"))


def test_what_is_sent_is_new_each_time_and_so_confirms_no_guess():
    question = KeyCheck(SERVER).question
    sent = [question, KeyCheck(SERVER).question, *(answer_key_check(SERVER, question)[1:] for _ in range(2))]
    points = [message[start : start + 32] for message in sent for start in range(0, len(message), 32)]
    assert len(set(points)) == len(points) == 12


@pytest.mark.parametrize(
    "data", [b"", b"\0", bytes(97), b"\0" + b"\xff" * 128, b"\7" + bytes(128), bytes(100)], ids=len
)
def test_malformed_bytes_are_the_peers_fault(data):
    with pytest.raises(PeerError, match="lab sent"):
        KeyCheck(SERVER).verify(data, client="lab")
    with pytest.raises(PeerError, match="the server sent"):
        answer_key_check(SERVER, data[1:])
