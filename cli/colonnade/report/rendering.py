"""The templates, with the filters that word their figures."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from colonnade.report import wording
from colonnade.report.saving import svg_file

_FILTERS = "score", "figure", "fixed", "edge", "p_value", "change", "tick", "size", "duration", "plural", "setting"


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({name: getattr(wording, name) for name in _FILTERS})
    environment.filters["svg_file"] = svg_file
    return environment
