"""A way to train without shares, which both sides must ask for."""

from dataclasses import dataclass

from colonnade_common.models import ModelName
from colonnade_common.shares.disclosure import Opening


@dataclass(frozen=True)
class OpenProtocol:
    title: str
    model: ModelName
    module: str  # its name in each role's `open` folder
    opens: tuple[Opening, ...]
    defence: str  # the key of a client's `privacy` that acts on this kind of job
    frozen: bool = False
    needs_defence: bool = False  # at every client
    in_torch: bool = False

    @property
    def trains_encoders(self) -> bool:
        """Whether each client's encoder learns from the labels, at its own site."""
        return self.in_torch and not self.frozen
