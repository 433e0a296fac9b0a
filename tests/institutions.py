"""Certificates as other people's authorities make them, with the openssl command."""

import subprocess
from itertools import count

from colonnade_common.certificates import Credentials

P256 = "ec -pkeyopt ec_paramgen_curve:P-256"
FORMS = {
    "a plain root": {},
    "a root of version 1": {"root": ""},
    "a P-521 root": {"key": "ec -pkeyopt ec_paramgen_curve:P-521"},
    "an Ed25519 root": {"key": "ed25519"},
    "an intermediate": {"intermediate": "basicConstraints=CA:true"},
}


class Institution:
    def __init__(self, folder, *, key=P256, root=None, intermediate=None):
        """`root` and `intermediate` are their certificates' extensions. By default the root is `req -x509`'s."""
        self._folder, self._serial, self._issuer, self._intermediates = folder, count(), "root", b""
        if root is None:
            self._openssl(f"req -x509 -newkey {key} -noenc -subj /CN=root -keyout root.key -out root.pem")
        else:
            self._make("root", "root", root, "-signkey root.key")
        if intermediate is not None:
            self._intermediates = self._make("middle", "middle", intermediate, "-CA root.pem -CAkey root.key")
            self._issuer = "middle"

    def issue(self, name, extensions=None, options=""):
        file, issuer = f"leaf{next(self._serial)}", self._issuer
        extensions = f"subjectAltName=DNS:{name}" if extensions is None else extensions
        leaf = self._make(file, name, extensions, f"-CA {issuer}.pem -CAkey {issuer}.key {options}")
        return Credentials(self._read("root.pem"), leaf + self._intermediates, self._read(f"{file}.key"))

    def _make(self, file, name, extensions, signing):
        (self._folder / "extensions").write_text(extensions)
        self._openssl(f"req -newkey {P256} -noenc -subj /CN={name} -keyout {file}.key -out request.pem")
        self._openssl(f"x509 -req -in request.pem -out {file}.pem {signing} {'-extfile extensions' * bool(extensions)}")
        return self._read(f"{file}.pem")

    def _openssl(self, line):
        subprocess.run(["openssl", *line.split()], cwd=self._folder, check=True, capture_output=True)

    def _read(self, file):
        return (self._folder / file).read_bytes()
