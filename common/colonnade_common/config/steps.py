"""The column steps that `prepare` lists. A client takes these from the server, so every size has a bound."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from colonnade_common.config.base import Settings

MAX_BINS = 256
MAX_COMPONENTS = 4096


class MiFilterSettings(Settings):
    """Drop columns that share most of their information with a column of higher entropy."""

    projects: ClassVar[bool] = False

    step: Literal["mi_filter"] = Field(default="mi_filter", description="The step's name.")
    threshold: float = Field(
        default=0.7,
        ge=0,
        le=1,
        description="A kept column removes those whose normalised mutual information with it is higher.",
    )
    bins: int = Field(default=10, ge=2, le=MAX_BINS, description="Quantile bins for each column.")


class CorrelationFilterSettings(Settings):
    """Drop columns that are correlated with a more complete or earlier column."""

    projects: ClassVar[bool] = False

    step: Literal["correlation_filter"] = Field(default="correlation_filter", description="The step's name.")
    threshold: float = Field(
        default=0.8,
        ge=0,
        le=1,
        description="A kept column removes those whose absolute Pearson correlation with it is higher.",
    )


class EntropyFilterSettings(Settings):
    """Keep the columns of highest entropy."""

    projects: ClassVar[bool] = False

    step: Literal["entropy_filter"] = Field(default="entropy_filter", description="The step's name.")
    threshold: float = Field(default=0.75, gt=0, le=1, description="The share of the total entropy to keep.")
    bins: int = Field(default=10, ge=2, le=MAX_BINS, description="Equal-width bins for each column.")
    max_missing: float = Field(
        default=0.5, ge=0, le=1, description="Columns with a larger share of missing cells are dropped first."
    )


class PcaSettings(Settings):
    """Replace the columns by their principal components."""

    projects: ClassVar[bool] = True

    step: Literal["pca"] = Field(default="pca", description="The step's name.")
    variance: float | None = Field(
        default=None, gt=0, le=1, description="The share of the variance to keep; 0.9 unless `components` is set."
    )
    components: int | None = Field(
        default=None, ge=1, le=MAX_COMPONENTS, description="The most components to keep, in place of `variance`."
    )

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if self.variance is not None and self.components is not None:
            raise ValueError("pca takes either `variance` or `components`; remove one of them")
        return self


class AutoencoderSettings(Settings):
    """Replace the columns by the code of an autoencoder with one layer each way."""

    projects: ClassVar[bool] = True

    step: Literal["autoencoder"] = Field(default="autoencoder", description="The step's name.")
    ratio: float = Field(
        default=0.25, gt=0, le=1, description="The code's width as a share of the columns, rounded up."
    )
    steps: int = Field(
        default=1000, ge=1, le=1_000_000, description="Batches to train on, whatever the number of rows."
    )
    batch_size: int = Field(default=64, ge=1, le=4096, description="Rows in each batch.")
    learning_rate: float | None = Field(
        default=None, gt=0, le=1, description="Adam's first step size. By default 0.01, and less beyond 100 columns."
    )


class QuantileSettings(Settings):
    """Replace each value by its rank among the training rows."""

    projects: ClassVar[bool] = False

    step: Literal["quantile"] = Field(default="quantile", description="The step's name.")


class BinSettings(Settings):
    """Replace each column by the indicators of its quantile bins."""

    projects: ClassVar[bool] = False

    step: Literal["bin"] = Field(default="bin", description="The step's name.")
    bins: int = Field(
        default=10, ge=2, le=32, description="The most bins for each column, beside one for missing cells."
    )


Step = Annotated[
    MiFilterSettings
    | CorrelationFilterSettings
    | EntropyFilterSettings
    | PcaSettings
    | AutoencoderSettings
    | QuantileSettings
    | BinSettings,
    Field(discriminator="step"),
]
