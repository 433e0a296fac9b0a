"""What every table of settings shares."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


# A path in a config file is relative to that file.
FilePath = Annotated[Path, AfterValidator(_beside_file)]


def _names_a_column(name: str) -> str:
    if not name:
        raise ValueError("is empty; name a column, or remove the key")
    return name


ColumnName = Annotated[str, AfterValidator(_names_a_column)]
