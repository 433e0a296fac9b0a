"""The column steps as scikit-learn transformers. They take missing cells as NaN, ignore labels and keep float32."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.steps import (
    AutoencoderSettings,
    CorrelationFilterSettings,
    EntropyFilterSettings,
    MiFilterSettings,
    PcaSettings,
)
from colonnade_common.data.steps.filters import FilterSettings, kept_columns
from colonnade_common.data.steps.projections import Projection, fit_pca, fit_projection


class _Step(TransformerMixin, BaseEstimator):
    def _checked(self, X: ArrayLike, *, reset: bool) -> Floats:
        matrix: Floats = validate_data(
            self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan"
        )
        return matrix

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Filter(SelectorMixin, _Step):
    _settings: ClassVar[type[FilterSettings]]

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Choose among the columns of `X` (rows × columns)."""
        settings = self._settings.model_validate(self.get_params())
        matrix = self._checked(X, reset=True)
        self.support_ = np.isin(np.arange(matrix.shape[1]), kept_columns(settings, matrix))
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_


class MiFilter(_Filter):
    """Drop columns that share most of their information with another.

    Going from the highest entropy down, a kept column removes those whose normalised mutual information with it,
    on `bins` quantile bins, exceeds `threshold`.
    """

    _settings = MiFilterSettings

    def __init__(self, threshold: float = 0.7, *, bins: int = 10) -> None:
        self.threshold = threshold
        self.bins = bins


class CorrelationFilter(_Filter):
    """Drop columns that are correlated with another.

    Going by fewest missing cells and then by position, a kept column removes those whose absolute Pearson
    correlation with it exceeds `threshold`.
    """

    _settings = CorrelationFilterSettings

    def __init__(self, threshold: float = 0.8) -> None:
        self.threshold = threshold


class EntropyFilter(_Filter):
    """Keep the fewest columns that hold the share `threshold` of the total entropy, on `bins` equal-width bins.

    Columns in which a share above `max_missing` is missing go first.
    """

    _settings = EntropyFilterSettings

    def __init__(self, threshold: float = 0.75, *, bins: int = 10, max_missing: float = 0.5) -> None:
        self.threshold = threshold
        self.bins = bins
        self.max_missing = max_missing


class _Projector(ClassNamePrefixFeaturesOutMixin, _Step):
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the projection from `X` (rows × columns)."""
        self.projection_ = self._fit_projection(self._checked(X, reset=True))
        self.n_components_ = self._n_features_out = self.projection_.width
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return rows × `n_components_`. A missing cell counts as its column's mean in `fit`."""
        check_is_fitted(self)
        return self.projection_.apply(self._checked(X, reset=False))

    def _fit_projection(self, matrix: Floats) -> Projection:
        raise NotImplementedError


class Pca(_Projector):
    """Keep the principal components that hold the share `variance` (0.9 by default), or the first `components`."""

    def __init__(self, variance: float | None = None, *, components: int | None = None) -> None:
        self.variance = variance
        self.components = components

    def _fit_projection(self, matrix: Floats) -> Projection:
        return fit_pca(PcaSettings(**self.get_params()), matrix)


class Autoencoder(_Projector):
    """Keep the code, `ratio` times as wide as the input, of an autoencoder with one layer each way."""

    def __init__(
        self,
        ratio: float = 0.25,
        *,
        steps: int = 1000,
        batch_size: int = 64,
        learning_rate: float | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.ratio = ratio
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _fit_projection(self, matrix: Floats) -> Projection:
        parameters = self.get_params()
        seed = int(check_random_state(parameters.pop("random_state")).randint(2**31 - 1))
        return fit_projection(AutoencoderSettings(**parameters), matrix, seed=seed)
