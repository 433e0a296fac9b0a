"""Reading and writing federation.toml, with every fault reported at once."""

import difflib
import tomllib
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from colonnade_common.errors import ConfigError
from colonnade_common.federation.schema import Federation
from colonnade_common.storage.files import write_atomically

Document = dict[str, Any]


def load_config(path: Path, settings: Mapping[str, object] | None = None) -> Federation:
    """Read `path`, with `settings` (dotted key to value) in place of what it says."""
    return validate(override(read_document(path), settings or {}), folder=path.parent, source=path.name)


def read_document(path: Path) -> Document:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None


def write_document(path: Path, document: Document) -> None:
    # A config may hold a seed.
    write_atomically(path, tomli_w.dumps(document).encode())


def parse_assignments(assignments: Sequence[str]) -> dict[str, object]:
    """Parse `--set KEY=VALUE`. A value is TOML, or else text."""
    settings: dict[str, object] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise ConfigError(f'--set takes KEY=VALUE, such as splitnn.epochs=20, not "{assignment}".')
        try:
            settings[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key.strip()] = text.strip()
    return settings


def override(document: Document, settings: Mapping[str, object]) -> Document:
    """Return a copy of `document` with `settings` applied. None removes a key."""
    result = dict(document)
    for key, value in settings.items():
        name, _, rest = key.partition(".")
        if rest:
            table = result.get(name, {})
            if not isinstance(table, dict):
                raise ConfigError(f"cannot set {key}: {name} is not a table. Set it as a whole.")
            result[name] = override(table, {rest: value})
        elif value is None:
            result.pop(name, None)
        else:
            result[name] = value
    return result


def validate(document: Document, *, folder: Path, source: str) -> Federation:
    try:
        return Federation.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        faults = list(dict.fromkeys(_explain(fault) for fault in error.errors()))
        if len(faults) == 1:
            raise ConfigError(f"{source}: {faults[0]}") from None
        raise ConfigError("\n  ".join([f"{source} has {len(faults)} faults:", *faults])) from None


def models_in(annotation: object) -> Iterator[type[BaseModel]]:
    """Yield the tables of settings that a field's type may hold."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def _explain(fault: ErrorDetails) -> str:
    key, siblings = _locate(fault["loc"])
    if fault["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(str(fault["loc"][-1]), siblings, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"The keys here are {', '.join(sorted(siblings))}."
        return f"{key} is not a known key. {hint}"
    if fault["type"] == "missing":
        return f"{key} is missing."
    if fault["type"] == "union_tag_invalid":
        return f"{key}: '{fault['ctx']['tag']}' is not one of {fault['ctx']['expected_tags']}."
    if fault["type"] == "union_tag_not_found":
        return f"{key} needs the key {fault['ctx']['discriminator']}."
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    given = f", not {fault['input']!r}" if message.startswith("should") and not isinstance(fault["input"], dict) else ""
    return f"{key}: {message}{given}." if key else f"{message}."


def _locate(location: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """Return the dotted key of a fault, without pydantic's names for union members, and the keys valid beside it."""
    models: list[type[BaseModel]] = [Federation]
    key, siblings, is_mapping = "", [], False
    for position, part in enumerate(location, start=1):
        siblings = [name for model in models for name in model.model_fields]
        fields = [model.model_fields[str(part)] for model in models if part in model.model_fields]
        tagged = [model for model in models if any(field.default == part for field in model.model_fields.values())]
        if isinstance(part, int):
            key += f"[{part}]"
        elif is_mapping:
            key, is_mapping = f"{key}.{part}", False
        elif len(models) > 1 and tagged:
            models = tagged
        elif fields:
            key, is_mapping = f"{key}.{part}", typing.get_origin(fields[0].annotation) is dict
            models = list(models_in(fields[0].annotation))
        elif models and position == len(location):
            key += f".{part}"
    return key.lstrip("."), siblings
