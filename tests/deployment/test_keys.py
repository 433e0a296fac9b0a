import re
import shutil
import stat
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


def openssl(line):
    return subprocess.run(["openssl", *line.split()], check=True, capture_output=True, text=True).stdout


def certificate(path):
    return x509.load_pem_x509_certificate(path.read_bytes())


@pytest.fixture
def office(tmp_path, monkeypatch, command):
    """The working folder, with an authority in it and the lab's request in keys/."""
    monkeypatch.chdir(tmp_path)
    assert command("keys", "init", "--days", 100)[0] == command("keys", "request", "lab")[0] == 0
    return tmp_path


@needs_openssl
def test_parties_with_their_own_keys_and_an_institutions_certificate_run_a_job(office, sites, command):
    sites.provision({"clients.bank": None, "helper.certificate_name": "helper.example.org"})
    for party in "server", "lab", "helper":
        shutil.rmtree(sites.folder / party / "keys")
    for party in "server", "lab":
        keys = sites.folder / party / "keys"
        asked = command("keys", "request", party, "--out", keys)[1]
        signed = command("keys", "sign", keys / "request.pem", "--name", party, "--out", party)[1]
        assert re.search("Key fingerprint: [0-9a-f]{64}", asked)[0] in signed
        assert not any("PRIVATE" in path.read_text() for path in [keys / "request.pem", *(office / party).iterdir()])
        shutil.copytree(office / party, keys, dirs_exist_ok=True)

    # The helper's institution has an RSA root and an intermediate authority.
    keys = sites.folder / "helper" / "keys"
    command("keys", "request", "helper", "--certificate-name", "helper.example.org", "--out", keys)
    new_authority = "req -x509 -newkey rsa:2048 -noenc -days 90 -addext basicConstraints=critical,CA:true"
    openssl(f"{new_authority} -subj /CN=Root -keyout root.key -out root.pem")
    openssl(f"{new_authority} -subj /CN=Issuer -keyout issuer.key -out issuer.pem -CA root.pem -CAkey root.key")
    issued = openssl(
        f"x509 -req -in {keys}/request.pem -CA issuer.pem -CAkey issuer.key -days 60 -copy_extensions copy"
    )
    (keys / "certificate.pem").write_text(issued + (office / "issuer.pem").read_text())
    fingerprint = openssl(f"x509 -in {keys}/certificate.pem -noout -fingerprint -sha256").partition("=")[2].strip()
    sites.edit("lab", {"helper.fingerprint": fingerprint})
    both = (office / "authority" / "authority.pem").read_text() + (office / "root.pem").read_text()
    for party in "server", "lab", "helper":
        (sites.folder / party / "keys" / "authority.pem").write_text(both)

    status, said = command("check", sites.file("helper"))
    assert status == 0 and fingerprint.replace(":", "").lower() in said and "no warnings" in said
    sites.start("helper"), sites.start("lab")
    assert sites.train(office / "job")["status"] == "finished"


@needs_openssl
def test_openssl_accepts_a_certificate_for_both_ends_of_a_link(office, command):
    command("keys", "sign", "keys/request.pem", "--name", "lab", "--out", "keys")
    for purpose in "sslclient", "sslserver":
        checks = f"-x509_strict -purpose {purpose} -verify_hostname lab.client.colonnade"
        assert openssl(f"verify {checks} -CAfile keys/authority.pem keys/certificate.pem").endswith("OK\n")


def test_private_keys_are_private_and_never_overwritten(office, command):
    keys = [office / "authority" / "authority-key.pem", office / "keys" / "key.pem"]
    before = [key.read_bytes() for key in keys]
    assert command("keys", "init")[0] == 2
    assert command("keys", "request", "lab")[1].startswith("Kept")
    assert [key.read_bytes() for key in keys] == before
    assert [stat.S_IMODE(key.stat().st_mode) for key in keys] == [0o600, 0o600]


def test_a_renewal_replaces_only_the_same_keys_certificate_and_never_outlives_the_authority(office, command):
    sign = ["keys", "sign", "keys/request.pem", "--name", "lab", "--out", "keys"]
    assert command(*sign, "--days", 5)[0] == command(*sign, "--days", 500)[0] == 0
    renewed, authority = certificate(office / "keys/certificate.pem"), certificate(office / "keys/authority.pem")
    assert 0 <= (authority.not_valid_after_utc - renewed.not_valid_after_utc).total_seconds() < 120

    command("keys", "request", "bank", "--out", "bank")
    status, said = command("keys", "sign", "bank/request.pem", "--name", "bank", "--out", "keys")
    assert status == 2 and "belongs to another key" in said
    assert certificate(office / "keys/certificate.pem") == renewed


def test_a_request_gets_only_the_role_of_the_party_that_sent_it(office, command):
    command("keys", "request", "server")
    status, said = command("keys", "sign", "keys/request.pem", "--name", "lab", "--out", "answer")
    assert status == 2 and "server.colonnade" in said and not (office / "answer").exists()


@needs_openssl
def test_a_damaged_or_weak_request_is_refused(office, command):
    der = x509.load_pem_x509_csr((office / "keys/request.pem").read_bytes()).public_bytes(serialization.Encoding.DER)
    altered = x509.load_der_x509_csr(der.replace(b"lab.client", b"lib.client"))
    (office / "altered.pem").write_bytes(altered.public_bytes(serialization.Encoding.PEM))
    openssl("req -newkey rsa:1024 -noenc -subj /CN=lib -keyout weak.key -out weak.pem")
    for file, complaint in [
        ("altered.pem", "was changed"),
        ("weak.pem", "weak"),
        ("keys/key.pem", "not a certificate request"),
        ("absent.pem", "cannot read"),
    ]:
        status, said = command("keys", "sign", file, "--name", "lib", "--out", "answer")
        assert status == 2 and complaint in said
    assert not (office / "answer").exists()


@pytest.mark.parametrize(
    ("algorithm", "kind"),
    [
        ("ec -pkeyopt ec_paramgen_curve:P-521", "P-521"),
        ("ec -pkeyopt ec_paramgen_curve:secp256k1", "secp256k1"),
        ("ed25519", "Ed25519"),
        ("rsa:1024", "RSA of 1,024 bits"),
    ],
)
def test_a_key_that_tls_cannot_use_is_named_before_any_link(sites, command, monkeypatch, algorithm, kind):
    monkeypatch.chdir(sites.provision().folder / "helper")
    openssl(f"req -x509 -newkey {algorithm} -noenc -subj /CN=helper -keyout keys/key.pem -out keys/certificate.pem")
    status, said = command("check", "federation.toml")
    assert status == 2 and f"holds a key ({kind})" in said and "It needs P-256, P-384, or RSA" in said
    status, said = command("keys", "request", "helper")
    assert status == 2 and "P-256, P-384, or RSA" in said
