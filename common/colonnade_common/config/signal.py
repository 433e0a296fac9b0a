"""Where a site keeps the signals that its table points to."""

from typing import Self

from pydantic import Field, model_validator

from colonnade_common.config.base import FilePath, Settings


class SignalSettings(Settings):
    """Signals, such as ECGs, as a client's input."""

    column: str = Field(
        min_length=1,
        description="The table's column that holds each row's WFDB record path, or its row number in `array` (from 0).",
    )
    folder: FilePath | None = Field(default=None, description="The folder that the WFDB record paths start from.")
    array: FilePath | None = Field(
        default=None, description="A .npy file of shape records × leads × samples, in place of `folder`."
    )
    leads: list[str | int] | None = Field(
        default=None,
        min_length=1,
        description="The leads to read, by WFDB name or by position (from 0). By default all.",
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.folder is None) == (self.array is None):
            raise ValueError("set either `folder` (WFDB records) or `array` (a .npy file), and not both")
        if self.array is not None and any(isinstance(lead, str) for lead in self.leads or ()):
            raise ValueError("an array's leads have no names; give their positions, such as leads = [0, 1, 2]")
        if self.leads is not None and len(set(self.leads)) < len(self.leads):
            raise ValueError("a lead is listed twice; list each one once")
        return self
