"""A site's own rules, which the server cannot change."""

import datetime

from pydantic import Field

from colonnade_common.config.base import Settings
from colonnade_common.config.job import ModelName


class Policy(Settings):
    models: list[ModelName] = Field(["splitnn", "linear", "trees"], description="The models this site takes part in.")
    min_rows: int = Field(50, ge=1, description="Refuse to train when fewer of this site's rows are shared.")
    max_disclosure: float = Field(
        0.05,
        ge=0,
        description="The linear combinations of one column that selection may show the server, "
        "as a share of the training rows, summed over jobs.",
    )
    rare_rows: int = Field(
        10, ge=0, description="Withhold from selection a column in which fewer rows differ from the commonest value."
    )
    max_width: int = Field(256, ge=1, description="The widest embedding that this site sends.")
    expires: datetime.date | None = Field(None, description="The last day (UTC) on which this site serves any job.")
    max_predict_rows: int | None = Field(None, ge=0, description="The most rows that one scoring job may score.")
    relay_with: list[str] = Field(
        [], description="The other members of this site's relay group: the only clients it hands its encoder to."
    )
    # Once any of these three is set, the site serves only jobs that meet one of them.
    max_code_epsilon: float | None = Field(
        None,
        gt=0,
        description="Require a defence: serve a frozen split network if its `code_epsilon` is at most this, "
        "and its `code_delta` at most the default. A site that requires any defence refuses jobs that meet none.",
    )
    max_bin_epsilon: float | None = Field(
        None, gt=0, description="Require a defence: serve trees if their `bin_epsilon` is at most this."
    )
    min_decorrelation: float | None = Field(
        None,
        gt=0,
        description="Require a defence: serve a split network that is not frozen "
        "if its `decorrelation` is at least this.",
    )
