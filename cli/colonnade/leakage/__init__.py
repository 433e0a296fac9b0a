"""`colonnade leakage`: run a trial, then attack what each party received. docs/leakage.md describes the attacks."""

from colonnade.leakage.measurement import RESULT, measure

__all__ = ["RESULT", "measure"]
