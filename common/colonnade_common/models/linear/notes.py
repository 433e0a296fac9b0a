"""What an owner is told of each figure that it does not get: the column, the cause and the remedy."""

from collections.abc import Sequence
from enum import Enum

from colonnade_common.errors import quote_some
from colonnade_common.models.linear.limits import DENSE_UNKNOWNS
from colonnade_common.shares.disclosure import RARE_ROWS

_FEW_NAMES, _MOST_NAMES = 3, 200
_QUANTILE = 'prepare = [{ step = "quantile" }]'

NOT_SHOWN = (
    "The job does not show this site the coefficients or effects of its columns. The server can ask for that with "
    "show_owners = true under [study], and its notes name any limit that stands in the way."
)
UNPUBLISHED = (
    "Some figures are not published, since their columns are constant in the training rows, or would be about a few of "
    "them. With show_owners = true under [study], that site's own notes name them."
)
CLUSTERED = "Some IDs have several rows, so the standard errors are clustered by ID, and an ID's rows count as one."
GROUPED = "The standard errors are robust, and clustered by job.group."
ROBUST = "The standard errors are robust: they come from the sandwich, and not from the Hessian alone."
LACKING = (
    "a term lacks over 5% of its cells, and filling them with the mean can bias its effect and narrow its interval. "
    '{which}Choose what to do under [linear]: missing = "complete" fits the rows that lack nothing, "indicator" marks '
    'the missing cells by a further term, and "mean" fills them in all the same.'
)
TOO_FEW_CASES = (
    "too few people remain once job.where and complete cases have chosen the rows, so a figure would be about them. "
    f"They must be at least min_rows and twice rare_rows (by default 50), with {RARE_ROWS} in each class, and no "
    f"{RARE_ROWS - 1} may make up nearly all of a label's variance. "
    "Widen the condition, or leave out a term that lacks many cells."
)
SEPARATED = (
    "Some column predicts the outcome perfectly, in all rows or in some, so the {model} has no optimum and that "
    "column's coefficient means nothing. With effects, its owner's notes name it. Leave it out, merge its level with "
    "another, or set l2 above 0 under [linear]."
)
UNSETTLED = (
    "The {model} stopped short of its optimum after {iterations} iterations. Raise max_iterations or l2 under "
    f"[linear], or tame extreme values with {_QUANTILE}."
)


class Obstacle(Enum):
    """Why no party has effects."""

    OUTPUTS = "the task has several outputs. Fit a binary task for each"
    WIDE = f"the parties have more than {DENSE_UNKNOWNS - 1} columns in all, once prepared. Use fewer, or add [select]"
    RANDOMISED = "under label_epsilon the Hessian does not give their variances. Fit without it"
    GROUPS = (
        "job.group has fewer than 10 groups, or a few hold most rows, and errors cannot be clustered by so few. Remove "
        "it, and use that column as a term or as strata"
    )
    UNSETTLED = (
        "the fit stopped short of its optimum. Raise max_iterations under [linear], leave out a column that predicts "
        f"the outcome perfectly, or tame extreme values with {_QUANTILE}"
    )

    @property
    def note(self) -> str:
        return f"There are no effects, since {self.value}."


class Cause(Enum):
    """Why one figure is null, and the remedy."""

    CONSTANT = "all training rows have the same value in {columns}", "Leave that out, or widen the cohort."
    RARE = (
        f"fewer than {RARE_ROWS} training rows differ from the rest in {{columns}}, and a figure would be about them",
        "Merge a rare level with another, or leave the column out.",
    )
    FEW = (
        "fewer people than rare_rows differ from the rest in {columns}, and a figure would be about them",
        "Merge a rare level with another, or leave the term out.",
    )
    THIN = (
        "an interaction that has {columns} within it has a cell of fewer people than rare_rows",
        "Merge some levels, or leave the interaction out.",
    )
    SINGLING = (
        "one training row stands apart in {columns}, alone or in a mix with other columns, and a figure would be "
        "about that row",
        f"Correct the cell, or tame it with {_QUANTILE}.",
    )
    COPIED = (
        "other columns, here or at another party, copy {columns} or add up to it",
        "Leave out one of the copies.",
    )
    SEPARATES = (
        "{columns} predicts the outcome perfectly in some rows, alone or with other columns, so the estimate would "
        "grow without end",
        "Merge a level with another, or leave the column out. Extreme values can do the same, and then the remedy is "
        f"{_QUANTILE}.",
    )
    EXACT = (
        "the model fits the label to about six digits, which is beyond the precision of its standard errors",
        "The coefficients hold. Check whether the label is computed from the columns.",
    )

    def note(self, *, columns: Sequence[str], effects: Sequence[str], coefficients: Sequence[str] = ()) -> str:
        cause, remedy = self.value
        missing = [
            f"no {kind} for {quote_some(names, _MOST_NAMES)}"
            for kind, names in (("effect", effects), ("coefficient", coefficients))
            if names
        ]
        if any(effect not in columns for effect in effects) and columns and self in _OF_A_COLUMN:
            remedy += " If it is a reference level, name another in reference."
        is_repeated = len(columns) > _FEW_NAMES and {tuple(effects), tuple(coefficients)} - {()} == {tuple(columns)}
        named = "each of those columns" if is_repeated else quote_some(columns, _MOST_NAMES)
        return f"There is {', and '.join(missing)}: {cause.format(columns=named)}. {remedy}"


_OF_A_COLUMN = Cause.CONSTANT, Cause.RARE, Cause.FEW, Cause.SINGLING
