from dataclasses import replace

import pytest

from colonnade.keys import revoke
from colonnade_common.certificates import Credentials, certificate_pem, fingerprint_of, read_revoked
from colonnade_common.errors import ConfigError, LinkLostError
from colonnade_common.link import link
from colonnade_common.wire.link_pb2 import Welcome


@pytest.fixture(autouse=True)
def watchful(monkeypatch):
    monkeypatch.setattr(link, "_CHECK_SECONDS", 0.02)


async def test_a_listener_cuts_a_revoked_caller_and_admits_its_name_with_a_new_key(wire, tmp_path):
    await wire.listen(credentials=replace(wire.keys("helper"), revoked=tmp_path / "revoked.txt"))
    stolen, new = wire.keys("lab"), wire.keys("lab")
    cut, kept = await wire.pair(credentials=stolen), await wire.pair(credentials=new)
    revoke(fingerprint_of(stolen.certificate).upper(), tmp_path / "revoked.txt")
    assert all("certificate is revoked" in str(why) for why in [await end.ended() for end in cut])
    with pytest.raises(LinkLostError, match="refused lab, whose certificate is revoked"):
        await wire.dialler(credentials=stolen).dial()
    await kept[0].send(Welcome())
    assert await kept[1].receive(Welcome) == Welcome()


async def test_a_dialler_cuts_a_revoked_listener(wire, tmp_path):
    await wire.listen(credentials=(helper := wire.keys("helper")))
    own = replace(wire.keys("lab"), revoked=tmp_path / "revoked.txt")
    ends = await wire.pair(credentials=own)
    revoke(fingerprint_of(helper.certificate), own.revoked)
    assert "certificate is revoked" in str(await ends[0].ended())
    with pytest.raises(LinkLostError, match="refused helper, whose certificate is revoked"):
        await wire.dialler(credentials=own).dial()


def test_revoking_a_certificates_file_covers_every_certificate_for_its_key(wire, tmp_path):
    stolen, path = wire.keys("lab"), tmp_path / "revoked.txt"
    renewed = wire.authority.sign(stolen.certificate.public_key(), "lab.client.colonnade", days=1)
    (tmp_path / "stolen.pem").write_bytes(certificate_pem(stolen.certificate))
    assert revoke(str(tmp_path / "stolen.pem"), path) == revoke(str(tmp_path / "stolen.pem"), path)
    own = Credentials(b"", b"", b"", path)
    assert own.has_revoked(renewed) and not own.has_revoked(wire.keys("lab").certificate)
    assert len(path.read_text().splitlines()) == 1
    with pytest.raises(ConfigError, match="neither a fingerprint"):
        revoke("3f9c", path)
    path.write_text("3f9c\n")
    with pytest.raises(ConfigError, match="no fingerprint"):
        read_revoked(path)
