"""Write the manual's tables: the settings from the schema, what is opened from the `Spec`s, and what combines.

A test fails when they are out of date.
"""

import json
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from colonnade_common.config.owners import Owner, owner_of
from colonnade_common.federation.loading import models_in
from colonnade_common.federation.parties import DataParty
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.combinations import RULES
from colonnade_common.models import SPECS
from colonnade_common.models.spec import REASONS
from colonnade_common.open.registry import PROTOCOLS
from colonnade_common.programs.select import spec as selection
from colonnade_common.programs.statistics import STATISTICS
from colonnade_common.shares.disclosure import Opening
from colonnade_common.tasks.spec import EVALUATING

_DOCS = Path(__file__).parents[1] / "docs"
PAGE, SECURITY, COMBINATIONS = _DOCS / "configuration.md", _DOCS / "security.md", _DOCS / "combinations.md"
MARK = "<!-- What follows is written by `make reference`. -->\n"
END = "<!-- The end of what `make reference` writes. -->\n"  # a page that ends with its tables has none
_RECIPIENTS = {
    "everyone": "Everyone, the helper too",
    "server": "The server",
    "client": "Each client",
    "owner": "Each data party",
}
_TYPE_NAMES = {"str": "text", "int": "integer", "float": "number", "bool": "true or false", "Path": "path"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_SHARED = "[server] and [clients.NAME]"


def page(path: Path = PAGE) -> str:
    """Return the page as it should be."""
    before, _, rest = path.read_text(encoding="utf-8").partition(MARK)
    _, end, after = rest.partition(END)
    return before + MARK + "".join(WRITERS[path]()) + end + after


def _openings() -> Iterator[str]:
    sealed = {spec.plural: spec.opens for spec in SPECS.values()} | {
        "Selection": selection.OPENS,
        "Scoring with reasons": (REASONS,),
        "Table 1": STATISTICS["describe"].opens,
        "Evaluating a saved model": EVALUATING,
    }
    yield from _opened("A sealed job opens, to", sealed)
    yield from _opened("An open job shows, to", {protocol.title: protocol.opens for protocol in PROTOCOLS})
    yield "\n"


def _opened(heading: str, kinds: Mapping[str, Sequence[Opening]]) -> Iterator[str]:
    yield f"\n| {heading} | What | In | Its name under `opened` |\n|---|---|---|---|\n"
    openings = dict.fromkeys(opening for opens in kinds.values() for opening in opens)
    for opening in sorted(openings, key=lambda opening: list(_RECIPIENTS).index(opening.to)):
        jobs = ", ".join(kind.lower().replace("table", "Table") for kind, opens in kinds.items() if opening in opens)
        yield f"| {_RECIPIENTS[opening.to]} | {_sentence(opening.words)} | {_sentence(jobs)} | `{opening.what}` |\n"


def _combinations() -> Iterator[str]:
    yield "\n| This | Needs | Cannot be used with | What to do |\n|---|---|---|---|\n"
    for rule in RULES:
        needs, excludes = ("; ".join(other.value for other in others) for others in (rule.needs, rule.excludes))
        yield f"| {rule.feature.value} | {needs} | {excludes} | {rule.advice} |\n"


def _sentence(words: str) -> str:
    return words[0].upper() + words[1:]


def _sections() -> Iterator[str]:
    for name, field in Federation.model_fields.items():
        [model] = models_in(field.annotation)
        place = "clients.NAME" if name == "clients" else name
        shared = issubclass(model, DataParty)
        own = {
            key: value for key, value in model.model_fields.items() if not (shared and key in DataParty.model_fields)
        }
        yield from _section(f"[{place}]", place, field.description, own, owner_of(field))
        if name == "clients":
            yield from _section(
                _SHARED, "PARTY", "Every party with a table has these too.", DataParty.model_fields, Owner.SITE
            )


def _section(
    title: str, place: str, description: str | None, fields: dict[str, FieldInfo], owner: Owner | None
) -> Iterator[str]:
    yield f"\n### `{title}`\n\n".replace(" and ", "` and `")
    yield f"{description}\n\n| Key | Values | Default | Owner | Meaning |\n|---|---|---|---|---|\n"
    for key, field in fields.items():
        if not field.description:
            raise ValueError(f"{place}.{key} has no description.")
        if not (whose := owner_of(field, owner)):
            raise ValueError(f"{place}.{key} has no owner.")
        values = _values(field.annotation) + _bounds(field)
        yield f"| `{key}` | {values} | {_default(field)} | {whose.value} | {field.description} |\n"
    for key, field in fields.items():
        models = list(models_in(field.annotation))
        for model in models:
            members = dict(model.model_fields)
            if len(models) == 1:
                inner = f"{place}.{key}" + ".NAME" * (typing.get_origin(field.annotation) is dict)
                yield from _section(f"[{inner}]", inner, field.description, members, owner_of(field, owner))
            else:
                tag = next(iter(members))
                title = f'{key}: {{ {tag} = "{members.pop(tag).default}" }}'
                yield from _section(
                    title, key, (model.__doc__ or "").partition("\n")[0], members, owner_of(field, owner)
                )


def _values(annotation: object) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _values(arguments[0])
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(value)}`" for value in arguments)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(_values(member) for member in arguments if member is not types.NoneType))
    if origin in (list, tuple, dict):
        return "table" if origin is dict else "list"
    assert isinstance(annotation, type)
    return "table" if issubclass(annotation, BaseModel) else _TYPE_NAMES.get(annotation.__name__, annotation.__name__)


def _bounds(field: FieldInfo) -> str:
    limits = [
        (sign, getattr(rule, name)) for rule in field.metadata for name, sign in _BOUNDS.items() if hasattr(rule, name)
    ]
    return "".join(f", {sign} {limit:,}" for sign, limit in limits if limit < 2**62)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default is None or isinstance(field.default, BaseModel) or field.default in ([], {}):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


WRITERS = {PAGE: _sections, SECURITY: _openings, COMBINATIONS: _combinations}

if __name__ == "__main__":
    for path in WRITERS:
        path.write_text(page(path), encoding="utf-8")
