"""A site's own rules, which the server cannot change."""

import datetime
from typing import Annotated, Literal, get_args

from pydantic import Field

from colonnade_common.config.base import Settings
from colonnade_common.jobs.account import AT_CLIENT, AT_SERVER
from colonnade_common.models import ModelName
from colonnade_common.models.spec import MAX_REASON_CHARACTERS, MAX_REASON_TEXTS, MAX_REASONS

ReasonText = Annotated[str, Field(min_length=1, max_length=MAX_REASON_CHARACTERS)]


class Policy(Settings):
    approve: Literal["ask", "all"] = Field(
        "ask",
        description='With "ask", only [studies](studies.md) that this site has approved run. "all" serves every job, '
        "with no lock and no limit on bits or IDs, and lets it open the test rows' scores.",
    )
    models: list[ModelName] = Field(list(get_args(ModelName)), description="The models this site takes part in.")
    allow_open: bool = Field(
        False, description="Take part in open jobs, in which the server can rebuild nearly all of this site's columns."
    )
    min_rows: int = Field(50, ge=1, description="Refuse to train on fewer of this site's rows.")
    min_match: float = Field(
        0.02,
        ge=0,
        le=1,
        description="In training, the helper shows no match if this site holds less of the server's list.",
    )
    publish: bool = Field(
        False, description="Show the server this site's column names, effects, gains and rows of Table 1."
    )
    max_bits_per_row: float = Field(
        AT_CLIENT,
        ge=0,
        description="What the other parties may be shown in one study, in bits for each person in the cohort.",
    )
    rare_rows: int = Field(10, ge=0, description="Table 1 shows no cell of fewer people. Five is the least.")
    max_width: int = Field(256, ge=1, description="The widest embedding that this site sends in an open job.")
    max_memory_gb: float = Field(
        2, gt=0, description="Refuse a job that is forecast to need more memory here, beyond the table's own."
    )
    max_disk_gb: float = Field(50, ge=0, description="Refuse a job that is forecast to need more disk here.")
    max_traffic_gb: float = Field(
        500, gt=0, description="Refuse a job that is forecast to send and receive more, and stop one that does."
    )
    expires: datetime.date | None = Field(
        None, description="The last day (UTC) on which this site serves any job, even a running one."
    )
    max_scores_per_id: int = Field(
        20, ge=0, description="How often a day (UTC) one person may be scored online. With 0, the site is never online."
    )
    max_reasons: int = Field(
        MAX_REASONS, ge=0, description="The most reasons that a score may have. They say more than the score alone."
    )
    reasons: dict[str, ReasonText] = Field(
        {},
        max_length=MAX_REASON_TEXTS,
        description="By column, the text that the server may show as a reason. Other columns show as this site's name.",
    )
    relay_with: list[str] = Field(
        [], description="The other members of this site's relay group: the only clients it hands its encoder to."
    )
    # Once any of these three is set, the site serves only jobs that meet one of them, open ones included.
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
        "if it is sealed, or if its `decorrelation` is at least this.",
    )


class ServerPolicy(Settings):
    max_bits_per_row: Annotated[float, Field(ge=0)] | Literal["unlimited"] = Field(
        AT_SERVER,
        description="What the clients together may be shown in one study, in bits for each person in the cohort.",
    )
