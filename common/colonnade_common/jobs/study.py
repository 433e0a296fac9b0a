"""A study, as the server's file describes it and as it is proposed to one client."""

import datetime
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from colonnade_common.config.base import Settings
from colonnade_common.config.links import MAX_CLIENTS
from colonnade_common.config.table import MOST_LINK_FIELDS, LinkRole
from colonnade_common.jobs.request import Request

DAYS = 90
MAX_SERIES = 65  # the candidates of --try, and the best of them in full
MAX_REASON = 500  # characters, for declining
_NAME_LETTERS = 60


def _check_name(name: str) -> str:
    # A site's operator types it into a shell.
    if not re.fullmatch(rf"\w[\w.-]{{0,{_NAME_LETTERS - 1}}}", name):
        raise ValueError(f'use up to {_NAME_LETTERS} letters, digits, ".", "-" and "_", such as "relapse-2030"')
    return name


def name_for(label: str) -> str:
    return "-".join(re.findall(r"\w+", label.lower()))[:_NAME_LETTERS] or "study"


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def _check_years(years: tuple[int, int]) -> tuple[int, int]:
    if not 1000 <= years[0] <= years[1] < 2999:
        raise ValueError("give the first year and the last, such as [2015, 2024]")
    return years


Years = Annotated[tuple[int, int], AfterValidator(_check_years)]
StudyName = Annotated[str, AfterValidator(_check_name)]
_Text = Annotated[str, Field(max_length=500)]
_Count = Annotated[int, Field(ge=0, lt=2**40)]


class StudySettings(Settings):
    name: StudyName | None = Field(None, description="What the sites approve it under. By default made from the label.")
    jobs: int = Field(
        20,
        ge=1,
        le=10_000,
        description="How many jobs may train or describe. `--try`, with all its candidates, is one.",
    )
    until: datetime.date | None = Field(None, description=f"Its last day (UTC). By default {DAYS} days on.")
    years: Years | None = Field(
        None,
        description="With `server.as_of`: the first and last year of the rows that take part, which the clients are "
        "told. By default those of the table.",
    )
    scores_a_day: int | None = Field(
        None,
        ge=1,
        lt=2**40,
        description="In scoring: the IDs that may be tried in a day, found or not, in batches and online together. "
        "By default the length of the server's list.",
    )
    show_owners: bool = Field(
        False,
        description="Show each client the figures of its own columns. Without it a client is shown none, "
        "except which columns `[select]` keeps.",
    )
    show_cohort: bool = Field(
        False,
        description="Tell the clients who is in the cohort, so that they prepare only those rows. Open jobs always do.",
    )


class Proposal(Settings):
    """It travels with every offer. A site turns it into `Terms`."""

    name: StudyName
    study: StudySettings
    parties: list[_Text] = Field(max_length=MAX_CLIENTS)  # every client
    outcome: _Text
    task: _Text
    rows: _Count  # the IDs on the server's list
    link: list[LinkRole] = Field([], max_length=MOST_LINK_FIELDS)  # the roles, sorted, if rows are linked by fields
    columns: _Count = 0
    outputs: _Count = 1
    years: Years | None = None  # if the server's rows have dates
    bits_per_row: float | None = Field(None, ge=0)  # the server's limit on what the clients are shown, if it has one
    # Keyed digests, which show only whether the server's table, or its split of the rows, has changed.
    table: _Text = ""
    split: _Text = ""
    # Likewise of its condition, of the column that divides Table 1, and of how its rows are at risk, if it has those.
    codes: dict[Literal["where", "by", "follow_up"], _Text] = Field({})
    # What the study's file asks of this client, whichever job comes first. A proposal to score has neither.
    training: Request | None = None
    describes: bool = False
