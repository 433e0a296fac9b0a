"""How a column was read: for its owner to check, and for scoring to repeat."""

from dataclasses import asdict, dataclass, field
from typing import Self

from colonnade_common.storage.state import State


@dataclass(frozen=True)
class Reading:
    type: str  # a feature's "number", "date" or "category"; or "ID", "label", "text" or "left out"
    unit: str = ""
    decimal: str | None = None
    separator: str | None = None  # of the file that had that decimal mark
    date: str | None = None  # "day first", "month first", a strftime format, or "" where the order never mattered
    local: bool = False  # of `when` and `as_of`: a time counts as it is written, whatever its offset
    limits: str = ""  # how cells such as <0.5 were read, as in `format.detection_limits`
    missing: list[float] = field(default_factory=list)  # placeholders that were found, such as -999
    real: list[float] = field(default_factory=list)  # codes in `format.missing` that are values here
    span: list[float] = field(default_factory=list)  # the least and greatest value in training; dates in days
    labels: list[list[str]] = field(default_factory=list)  # each code that the file named, and its label
    why: str = ""

    def __str__(self) -> str:
        details = [
            self.why,
            f"in {self.unit}" if self.unit else "",
            "decimal comma" if self.decimal == "," else "",
            {"limit": "<x is x", "half": "<x is half of x"}.get(self.limits, ""),
            self.date or ("as dates" if self.type == "ID" and self.date == "" else ""),
            *(f"{code:g} is missing" for code in self.missing),
        ]
        return f"{self.type} ({', '.join(filter(None, details))})" if any(details) else self.type

    def state(self) -> State:
        return {key: value for key, value in asdict(self).items() if value != getattr(_PLAIN, key)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


_PLAIN = Reading("")
