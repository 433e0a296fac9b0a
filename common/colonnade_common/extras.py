"""The packages that a base install leaves out."""

from importlib.util import find_spec
from typing import Literal

from colonnade_common.errors import ConfigError

Extra = Literal["torch", "signals", "cluster"]

_MODULES = {"torch": "torch", "signals": "wfdb", "cluster": "distributed"}


def require_extra(extra: Extra, purpose: str) -> None:
    if find_spec(_MODULES[extra]) is None:
        lack, command = f"{purpose} needs the extra `{extra}`", f'pip install ".[{extra}]"'
        raise ConfigError(
            f"{lack}, which is not installed. Run {command} in Colonnade's folder.",
            public=f"{lack}, which its site has not installed. Its site must run {command} in Colonnade's folder.",
        )
