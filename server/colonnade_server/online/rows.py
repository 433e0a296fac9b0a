"""The rows in a request's body."""

from collections.abc import Collection
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, ValidationInfo
from pydantic_core import from_json

from colonnade_common.errors import DataError

MAX_ROWS = 1_000
_MAX_CHARACTERS = 10_000

_Cell = (
    Annotated[str, Field(max_length=_MAX_CHARACTERS)]
    | bool
    | Annotated[int, Field(gt=-(2**127), lt=2**127)]
    | Annotated[float, Field(allow_inf_nan=False)]
    | None
)


def _wanted(row: object, info: ValidationInfo) -> object:
    return {name: row[name] for name in info.context or () if name in row} if isinstance(row, dict) else row


class Asked(BaseModel, strict=True):
    # A fault takes kilobytes to describe, so no cell is judged that is not read, nor any row after a bad one.
    rows: list[Annotated[dict[str, _Cell], BeforeValidator(_wanted)]] = Field(
        min_length=1,
        max_length=MAX_ROWS,
        fail_fast=True,
        description="Each row has the ID, any fields of `link` and the server's own columns, "
        "with null for a blank. Other keys are ignored.",
    )


def rows_in(body: bytearray, names: Collection[str]) -> list[dict[str, _Cell]]:
    """Return the rows, with no key but `names`."""
    try:
        document = from_json(body)
    except ValueError as error:
        raise DataError(f"the request is not JSON: {error}.") from None
    try:
        return Asked.model_validate(document, context=names).rows
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
    if not fault["loc"]:
        raise DataError('the request is no JSON object. Send {"rows": [...]}.')
    problem = "A cell must be a short text, a finite number, true, false or null" if fault["loc"][3:] else fault["msg"]
    raise DataError(f"the request has a fault at {'.'.join(map(str, fault['loc'][:3]))}. {problem}.")
