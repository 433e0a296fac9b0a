"""The named people who may use a party's console or its HTTP interface. Only a hash of each token is kept."""

import datetime
import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import TypeAdapter

from colonnade_common.config.base import Settings
from colonnade_common.config.links import is_person_name
from colonnade_common.errors import ConfigError, quote
from colonnade_common.storage.files import FILE_MODE, make_folder, stamp, write_atomically

FILE = "users.json"

Role = Literal["analyst", "scorer", "officer"]


class Person(Settings):
    name: str
    role: Role
    token_sha256: str = ""  # a token has 256 random bits, so it needs no salt and no slow hash
    added: datetime.date | None = None
    revoked: datetime.date | None = None


_LIST = TypeAdapter(list[Person])


class People:
    """Each look sees the file as it is now, so a change needs no restart."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._read: tuple[object, list[Person]] = None, []

    def all(self) -> list[Person]:
        if (found := stamp(self.path)) != self._read[0]:
            try:
                self._read = found, _LIST.validate_json(self.path.read_bytes()) if found else []
            except (OSError, ValueError):
                raise ConfigError(
                    f"{self.path} cannot be read. Restore it, or move it away and add everyone."
                ) from None
        return self._read[1]

    def with_token(self, token: str) -> Person | None:
        digest = _digest(token)
        return next((own for own in self._current() if secrets.compare_digest(own.token_sha256, digest)), None)

    def is_current(self, person: Person) -> bool:
        return person in self._current()

    def add(self, name: str, role: Role) -> str:
        """Return the new person's token."""
        if not is_person_name(name):
            raise ConfigError(f"{quote(name)} cannot name a person. Use up to 60 letters, digits, spaces and .@'+-_")
        token = f"colonnade_{secrets.token_urlsafe(32)}"
        with self._changing() as people:
            if any(own.name.casefold() == name.casefold() for own in self._current()):
                raise ConfigError(f"{name} has a token. For another token or role, first use --revoke.")
            people.append(Person(name=name, role=role, token_sha256=_digest(token), added=_today()))
        return token

    def revoke(self, name: str) -> None:
        with self._changing() as people:
            if not (person := next((own for own in self._current() if own.name == name), None)):
                raise ConfigError(f"nobody called {quote(name)} has a token in {self.path.parent}.")
            people[people.index(person)] = person.model_copy(update={"revoked": _today()})

    def _current(self) -> list[Person]:
        return [person for person in self.all() if not person.revoked]

    @contextmanager
    def _changing(self) -> Iterator[list[Person]]:
        make_folder(self.path.parent)
        with FileLock(self.path.with_name(f".{FILE}.lock"), mode=FILE_MODE):
            yield (people := [*self.all()])
            write_atomically(self.path, _LIST.dump_json(people, indent=2))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()
