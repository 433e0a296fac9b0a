"""The templates, with the filters that word their figures."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from colonnade.report import wording

_FILTERS = "score", "figure", "edge", "p_value", "change", "tick", "size", "duration", "plural", "setting"


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({name: getattr(wording, name) for name in _FILTERS})
    return environment.get_template(template).render(**values)
