"""What a party knows of the columns that it gives a model, beside their cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from colonnade_common.config.constraints import Constraints
from colonnade_common.errors import ConfigError, quote, quote_some


@dataclass(frozen=True)
class Description:
    names: Sequence[str] = ()
    sources: Mapping[str, str] = field(default_factory=dict)  # the table's column behind a name, if there is one
    kinds: Mapping[str, str] = field(default_factory=dict)  # by the table's column
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    constraints: Constraints = field(default_factory=Constraints)
    rare_rows: int = 0
    marks_absence: bool = False  # its last column is 1 for a person whom the party lacks

    def completed(self, width: int) -> Sequence[str]:
        """Return a name for each of `width` columns, even if they have none."""
        return self.names or [str(place) for place in range(width)]


def check_constrained(constraints: Constraints, kinds: Mapping[str, str]) -> None:
    for key, allowed in {"monotone": ("number", "date"), "edges": ("number",)}.items():
        able = [name for name, kind in kinds.items() if kind in allowed]
        if unknown := [name for name in getattr(constraints, key) if name not in able]:
            raise ConfigError(
                f"{key} names {quote(unknown[0])}, which is no column of numbers here. "
                f"Those are {quote_some(able, 20) or 'none'}."
            )
