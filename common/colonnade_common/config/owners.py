"""Whose file decides a key. A field says so in its annotation, or else goes with the table in which it stands."""

from enum import Enum

from pydantic import BaseModel
from pydantic.fields import FieldInfo


class Owner(Enum):
    SERVER = "server"
    SITE = "site"
    PINNABLE = "pinnable"  # the server's, unless the site writes it in its own file
    BOTH = "both"
    EACH = "each"


def owner_of(field: FieldInfo, inherited: Owner | None = None) -> Owner | None:
    return next((mark for mark in field.metadata if isinstance(mark, Owner)), inherited)


def keys_of(table: type[BaseModel], *owners: Owner) -> tuple[str, ...]:
    """Return the keys whose fields name one of `owners`."""
    return tuple(key for key, field in table.model_fields.items() if owner_of(field) in owners)
