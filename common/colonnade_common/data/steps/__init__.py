"""Steps that shrink a party's columns without labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from colonnade_common.data.steps.chain import StepChain

if TYPE_CHECKING:
    from colonnade_common.data.steps.transformers import Autoencoder, CorrelationFilter, EntropyFilter, MiFilter, Pca

__all__ = ["Autoencoder", "CorrelationFilter", "EntropyFilter", "MiFilter", "Pca", "StepChain"]


def __getattr__(name: str) -> Any:
    # A job needs only the chain, and importing scikit-learn would add a second to every party's start.
    if name in __all__:
        return getattr(import_module("colonnade_common.data.steps.transformers"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
