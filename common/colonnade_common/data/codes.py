"""Encoders that never see a label. They turn a party's signals or columns into codes, which any model can take."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.encoders import DdsaeSettings, Encoder, KernelsSettings
from colonnade_common.config.steps import PcaSettings
from colonnade_common.data.kernels import Kernels
from colonnade_common.data.signals import Rows
from colonnade_common.data.steps.projections import fit_pca
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.extras import require_extra
from colonnade_common.interruption import stop_if_abandoned
from colonnade_common.progress import progress
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State

if TYPE_CHECKING:
    from colonnade_common.data.encoders.pretrained import Pretrained

    Extractor = Kernels | Pretrained

_BATCH_CELLS = 1 << 17
_CONVOLUTIONAL_CUT = 128

CoderSettings = DdsaeSettings | KernelsSettings


def coder_for(encoder: Encoder, *, signals: bool, uses_encoders: bool, learns_locally: bool) -> CoderSettings | None:
    """Return what makes a party's codes, if anything. An encoder `learns_locally` in an open job, unless frozen."""
    if isinstance(encoder, KernelsSettings):
        if not signals:
            message = "has columns, and the kernels encoder needs signals. Choose another kind of encoder."
            raise ConfigError(f"This party {message}", public=message)
        return encoder
    if learns_locally:
        return None
    if isinstance(encoder, DdsaeSettings):
        return encoder if signals or uses_encoders else None
    return KernelsSettings() if signals else None


@dataclass(frozen=True)
class Coder:
    """codes = (the extractor's features − mean) @ weights."""

    shape: tuple[int, ...]  # of one row
    extractor: "Extractor"
    mean: Floats
    weights: Floats

    @classmethod
    def fit(
        cls, settings: CoderSettings, train: Rows, held_out: Rows, *, seed: int, device: str, start: Self | None = None
    ) -> tuple[Self, dict[str, float]]:
        """Return it with figures for the summary. In a relay group, each member goes on from the last one's `start`."""
        shape, figures = train.shape[1:], dict[str, float]()
        if start:
            start.check(train, "the others of its relay group have")
        extractor: Extractor
        if isinstance(settings, KernelsSettings):
            if start:
                return start, figures
            extractor, width = Kernels.draw(settings, train, seed=derive(seed, "kernels")), settings.components
        else:
            weights = start.extractor.state()["weights"] if start else None
            extractor = _ddsae(settings, shape, weights=weights, seed=derive(seed, "encoder"), device=device)
            with progress("Pretraining epoch") as report:
                figures = extractor.pretrain(train, held_out, seed=derive(seed, "pretrain"), report=report)
            width = (settings.cut or _CONVOLUTIONAL_CUT) if extractor.pools else 0
        features = _features(extractor, train)
        mean, deviation = features.mean(axis=0), features.std(axis=0)
        scaling = np.diag(np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-6))
        if width:
            pca = fit_pca(PcaSettings(components=width), (features - mean) * scaling.diagonal())
            scaling = scaling.diagonal()[:, None] * pca.weights
            scaling /= ((features - mean) @ scaling).std() or 1
        return cls(shape, extractor, mean, scaling), figures

    @property
    def names(self) -> list[str]:
        return [f"code_{number}" for number in range(1, self.weights.shape[1] + 1)]

    def check(self, rows: Rows, expected_by: str) -> None:
        if rows.shape[1:] != self.shape:
            raise DataError(
                f"the signals have {rows.shape[1:]} leads × samples, but {expected_by} {self.shape}. "
                "Choose the same leads, rate and length.",
                public="holds signals of another shape than is needed.",
            )

    def transform(self, rows: Rows) -> Floats:
        if not len(rows):
            return np.empty((0, self.weights.shape[1]))
        self.check(rows, "the model needs")
        codes: Floats = (_features(self.extractor, rows) - self.mean) @ self.weights
        return codes

    def state(self) -> State:
        kind = "kernels" if isinstance(self.extractor, Kernels) else "ddsae"
        return {"shape": self.shape, kind: self.extractor.state(), "mean": self.mean, "weights": self.weights}

    @classmethod
    def from_state(cls, state: State, *, device: str) -> Self:
        shape = tuple(state["shape"])
        if "kernels" in state:
            return cls(shape, Kernels(**state["kernels"]), state["mean"], state["weights"])
        settings = DdsaeSettings(**state["ddsae"]["settings"])
        extractor = _ddsae(settings, shape, weights=state["ddsae"]["weights"], seed=0, device=device)
        return cls(shape, extractor, state["mean"], state["weights"])


def _ddsae(
    settings: DdsaeSettings, shape: tuple[int, ...], *, weights: State | None, seed: int, device: str
) -> "Pretrained":
    require_extra("torch", "the DDSAE")
    from colonnade_common.data.encoders.pretrained import Pretrained

    return Pretrained(settings, shape, weights=weights, seed=seed, device=device)


def _features(extractor: "Extractor", rows: Rows) -> Floats:
    parts, step = [], max(1, _BATCH_CELLS // int(np.prod(rows.shape[1:])))
    for start in range(0, len(rows), step):
        stop_if_abandoned()
        parts.append(extractor.features(rows[np.arange(start, min(start + step, len(rows)))]))
    return np.vstack(parts).astype(np.float64)
