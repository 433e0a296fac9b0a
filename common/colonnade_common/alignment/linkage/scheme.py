"""What all parties derive from the roles of `link`: the forms of each field, and the keys.

A model's weights are by pattern of these forms, so a change in them needs a new format of the model.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations

import numpy as np
from jellyfish import soundex

from colonnade_common.arrays import Array
from colonnade_common.errors import ConfigError
from colonnade_common.storage.state import State

KEY_TAG_BYTES = 8
_ROW_BYTES = 1400  # keys beyond this are left out
NAMES = "first_name", "last_name"
_TELLING = *NAMES, "birth_date", "postcode", "number"
ROLES = *_TELLING, "sex"  # any other is text

# Two rows compare in one field as a pattern, which has a bit for each of its forms in which they agree.
PATTERNS, MISSING, EQUAL = 256, 0, 255


def _in_any_order(value: str) -> str:
    return "".join(sorted(value))


@dataclass(frozen=True)
class Kind:
    looser: tuple[Callable[[str], str], ...]  # forms that survive some errors
    serves_in_keys: bool = True  # the first of them does


_NAME = Kind((soundex, lambda name: name[:4], lambda name: name[-3:], lambda name: name[:1], _in_any_order))
_DATE = Kind(  # as in 19800131
    (
        lambda date: date[:4],
        lambda date: date[:3],
        lambda date: date[:6],
        lambda date: date[4:],
        lambda date: date[:4] + date[6:],
        lambda date: date[:4] + min(date[4:], date[6:] + date[4:6]),
    )
)
_CODE = Kind((lambda code: code[:3], lambda code: code[:2], lambda code: code[-3:], _in_any_order))
_TEXT = Kind((lambda text: text[:4], lambda text: text[-4:]), serves_in_keys=False)
_KINDS = {**dict.fromkeys(NAMES, _NAME), "birth_date": _DATE, "postcode": _CODE, "number": _CODE, "sex": Kind(())}


@dataclass(frozen=True)
class Key:
    """Fields by which two rows become a pair to compare."""

    exact: tuple[str, ...]
    loose: tuple[str, ...] = ()
    either_name: bool = False  # also both names, in either order


class Scheme:
    def __init__(self, roles: Collection[str]) -> None:
        self.roles = [role for role in _TELLING if role in roles] + sorted(set(roles) - set(_TELLING))
        self.has_both_names = set(NAMES) <= set(roles)

    @staticmethod
    def kind(role: str) -> Kind:
        return _KINDS.get(role, _TEXT)

    def crosses(self, role: str) -> bool:
        """Whether its last form compares it with the other name."""
        return self.has_both_names and role in NAMES

    def forms(self, role: str) -> int:
        """The first form says that it is present, and the second is its value."""
        return 2 + len(self.kind(role).looser) + self.crosses(role)

    def compared(self, key: Key) -> list[str]:
        return [role for role in self.roles if role not in key.exact]

    def width(self, key: Key) -> int:
        """The bytes that a row sends for `key`."""
        return KEY_TAG_BYTES + sum(map(self.forms, self.compared(key)))

    @cached_property
    def keys(self) -> list[Key]:
        keys = list(dict.fromkeys(self._keys_by_worth()))
        return keys[: np.searchsorted(np.cumsum([self.width(key) for key in keys]), _ROW_BYTES, "right")]

    def _keys_by_worth(self) -> Iterator[Key]:
        """None is of a single field, and sex is too common to make a second."""
        telling = [role for role in self.roles if role != "sex"]
        yield Key(tuple(self.roles))
        for fields, size in (telling[:4], 4), (telling[:4], 3), (telling, 2):
            yield from map(Key, combinations(fields, size))
        if self.has_both_names:
            yield Key((), either_name=True)
            yield Key(tuple(telling[2:3]), either_name=True)
        for one, other in permutations(telling, 2):
            if self.kind(other).serves_in_keys:
                yield Key((one,), (other,))

    def patterns(self, role: str, agree: Array) -> Array:
        """`agree` is pairs × forms."""
        bits = np.packbits(agree, axis=1, bitorder="little")[:, 0]
        own = (1 << (self.forms(role) - self.crosses(role))) - 1
        # A tag is short, so the values' tags alone can agree by chance.
        return np.where(bits & own == own, EQUAL, np.where(bits & 1, bits & 0b1111_1101, MISSING)).astype(np.uint8)


def matched_by(roles: Collection[str]) -> str:
    return f"the fields {', '.join(sorted(roles))}" if roles else "ID"


def check_roles(roles: Collection[str], trained: State | None, *, section: str) -> None:
    """Refuse to score unless people are matched as in training."""
    if set(roles) != set(before := trained["roles"] if trained else ()):
        raise ConfigError(
            f"the model matches people by {matched_by(before)}, and [{section}] now by {matched_by(roles)}. "
            "Set `link` there as it was in training, or train a new model."
        )
