"""The programs that the server can start."""

from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from colonnade_common.link.link import Link
from colonnade_common.programs.compare import Compare
from colonnade_common.programs.describe.program import Describe
from colonnade_common.programs.evaluate import Evaluate
from colonnade_common.programs.explain import Explain
from colonnade_common.programs.fit import Fit
from colonnade_common.programs.folds import Folds
from colonnade_common.programs.judge import Judge
from colonnade_common.programs.program import Program
from colonnade_common.programs.score import Score
from colonnade_common.programs.select.program import Select
from colonnade_common.wire import shares_pb2

PROGRAMS: TypeAdapter[Program[Any, Any, Any]] = TypeAdapter(
    Annotated[
        Select | Fit | Evaluate | Folds | Compare | Judge | Score | Explain | Describe, Field(discriminator="program")
    ]
)
# What a program raises when a plan is within its limits, but is none that a server of this release would make.
NONSENSE = (ArithmeticError, IndexError, KeyError, NotImplementedError, TypeError, ValueError)


def read_plan(message: shares_pb2.Program, server: Link) -> Program[Any, Any, Any]:
    try:
        plan = PROGRAMS.validate_json(message.plan)
        plan.forecast()
    except (ValidationError, *NONSENSE):
        raise server.violation("a plan that this release does not allow") from None
    return plan
