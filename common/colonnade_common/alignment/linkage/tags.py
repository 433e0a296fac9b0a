"""A party's fields on their way to the helper, under a secret that only the server and one client have.

For each key, a row sends a tag of the key's value, and a byte for each form of its other fields. The byte is a·x + b
modulo a prime, where x is a short hash of the form, and a ≠ 0 and b come from the key's value by AES. So two rows with
one key show whether their x are equal and nothing more, and the same tables give the same answers under any secret.
A key that is incomplete, or repeats in the table, is replaced by a random one.

Online, any number of the server's rows can have one key. From many bytes with one a and b, the helper could solve for
both and read each x. So there the byte is AES of the key's value and x, and two different x agree now and then.
"""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from colonnade_common.alignment.linkage.chance import Chance, subsets
from colonnade_common.alignment.linkage.scheme import KEY_TAG_BYTES, NAMES, PATTERNS, Key, Scheme
from colonnade_common.arrays import Array, Indices, Mask

_PRIME = 251
_DRAWN_PAIRS = 200_000
_HOUSEHOLD = 6  # more rows than this that agree have common values, which make no key, and are no relatives
_CHUNK = 1 << 12
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _Field:
    present: Mask
    exact: Array  # 64-bit hashes
    loose: Array
    forms: Array  # rows × forms after the first, as short hashes

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        values = cells.fill_null("").unique()
        codes = cells.fill_null("").cast(pl.Enum(values)).to_physical().to_numpy()
        words = values.to_list()
        hashes = [_hashes(words), *(_hashes(map(form, words)) for form in Scheme.kind(cells.name).looser)]
        short = (np.column_stack(hashes) % (_PRIME - 1) + 1).astype(np.uint8)
        return cls(cells.is_not_null().to_numpy(), hashes[0][codes], hashes[:2][-1][codes], short[codes])


class Fields:
    """One row for each person, and a column for each role, as `Table.link` has them."""

    def __init__(self, cells: pl.DataFrame, *, at_server: bool) -> None:
        self.scheme, self.rows, self._at_server = Scheme(cells.columns), len(cells), at_server
        self._fields = {role: _Field.of(cells[role]) for role in self.scheme.roles}
        self._forms = {role: self._forms_of(role, at_server=at_server) for role in self.scheme.roles}

    def _forms_of(self, role: str, *, at_server: bool) -> Array:
        field = self._fields[role]
        forms = [np.where(field.present, 1, 2 + at_server).astype(np.uint8), field.forms]
        if self.scheme.crosses(role):
            other = self._fields[NAMES[role == NAMES[0]]] if at_server else field
            forms.append(other.forms[:, 0])
        return np.column_stack(forms)

    def tags(self, key: Key, secret: bytes, order: Indices, *, online: bool = False) -> Array:
        """Return bytes for each row in `order`. A row that is -1 there is padding."""
        values, usable = self._values(key)
        if not (online and self._at_server):  # two callers may ask about one person
            usable &= pl.Series(values).is_unique().to_numpy()
        compared = [self._forms[role] for role in self.scheme.compared(key)]
        forms = np.hstack([np.empty((self.rows, 0), np.uint8), *compared])
        is_value = np.array([form > 0 for own in compared for form in range(own.shape[1])], np.bool_)
        tags = np.empty((len(order), self.scheme.width(key)), np.uint8)
        cipher = Cipher(algorithms.AES(secret), modes.ECB()).encryptor()  # as a random function of distinct blocks
        blocks = np.empty((_CHUNK, -(-(KEY_TAG_BYTES + 4 * forms.shape[1]) // 16), 2), "<u8")
        blocks[:, :, 1] = (self.scheme.keys.index(key) << 8) + np.arange(blocks.shape[1])
        if not self.rows:
            values, usable, forms = (
                np.zeros(1, np.uint64),
                np.zeros(1, np.bool_),
                np.ones((1, forms.shape[1]), np.uint8),
            )
        for start in range(0, len(order), _CHUNK):
            rows, own = order[start : start + _CHUNK], tags[start : start + _CHUNK]
            noise = np.frombuffer(secrets.token_bytes(8 * len(rows)), np.uint64)
            blocks[: len(rows), :, 0] = np.where(usable[rows] & (rows >= 0), values[rows], noise)[:, None]
            stream = np.frombuffer(cipher.update(blocks[: len(rows)].tobytes()), np.uint8).reshape(len(rows), -1)
            draws = stream[:, KEY_TAG_BYTES:].view("<u4")[:, : forms.shape[1]]
            factors = 1 + ((draws >> 16) * (_PRIME - 1) >> 16)
            own[:, :KEY_TAG_BYTES] = stream[:, :KEY_TAG_BYTES]
            own[:, KEY_TAG_BYTES:] = (factors * forms[rows] + (draws & 0xFFFF)) % _PRIME
            if online:  # whether a field is present stays exact, or two blanks could pass for equal
                own[:, KEY_TAG_BYTES:][:, is_value] = _drawn(cipher, blocks[: len(rows), :1], forms[rows][:, is_value])
        return tags

    def _values(self, key: Key) -> tuple[Array, Mask]:
        """Return a hash of each row's key, and whether it has all of its parts."""
        fields = self._fields
        parts = [*(fields[role].exact for role in key.exact), *(fields[role].loose for role in key.loose)]
        if key.either_name:
            parts.append(fields[NAMES[0]].exact + fields[NAMES[1]].exact)
        values = np.zeros(self.rows, np.uint64)
        for part in parts:
            values = values * _ODD + part
        needed = (*key.exact, *key.loose, *NAMES * key.either_name)
        return values, np.logical_and.reduce([fields[role].present for role in needed])

    def findable(self) -> Mask:
        """The rows that have a key of their own. No other can be linked."""
        found = np.zeros(self.rows, np.bool_)
        for values, complete in map(self._values, self.scheme.keys):
            found |= complete & pl.Series(values).is_unique().to_numpy()
        return found

    def chance(self) -> Chance:
        roles, patterns = self.scheme.roles, np.zeros((len(self._fields), PATTERNS))
        # The same rows in the same order give the same counts, so that a job can be repeated.
        drawn = np.random.default_rng(0).integers(0, max(self.rows, 1), (2, min(_DRAWN_PAIRS, self.rows**2)))
        one, other = drawn[:, drawn[0] != drawn[1]]
        for counts, role in zip(patterns, roles, strict=True):
            agree = self._forms[role][one] == self._forms_of(role, at_server=not self._at_server)[other]
            counts += np.bincount(self.scheme.patterns(role, agree), minlength=PATTERNS)
        equal, present = np.zeros((2, 1 << len(roles)))
        for number, chosen in enumerate(subsets(len(roles))[1:], 1):
            values, complete = self._values(Key(tuple(np.array(roles)[chosen])))
            sizes = np.unique_counts(values[complete]).counts
            present[number] = sizes.sum() * (sizes.sum() - 1) / 2
            sizes = sizes[sizes <= _HOUSEHOLD] if chosen.sum() > 1 else sizes
            equal[number] = (sizes * (sizes - 1)).sum() / 2
        return Chance(patterns, equal, present)


def _drawn(cipher: CipherContext, keys: Array, forms: Array) -> Array:
    """Return a random function of each row's block in `keys`, a form's place, and its short hash."""
    blocks = keys.repeat(forms.shape[1], axis=1)
    blocks[:, :, 1] += forms.astype(np.uint64) << 32 | np.arange(1, 1 + forms.shape[1], dtype=np.uint64) << 16
    words: Array = np.frombuffer(cipher.update(blocks.tobytes()), "<u4")[::4].reshape(forms.shape) % _PRIME
    return words


def people_of(ids: pl.Series) -> Indices:
    """Return the first row of each ID, in ID order, so that the file's order changes no link."""
    rows = (ids.is_first_distinct() & ids.is_not_null()).arg_true()
    return rows.gather(ids.gather(rows).arg_sort()).to_numpy().astype(np.int64)


def random_order(rows: int) -> Indices:
    return np.argsort(np.frombuffer(secrets.token_bytes(8 * rows), np.uint64))


def _hashes(words: Iterable[str]) -> Array:
    return np.frombuffer(b"".join(hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words), "<u8")
