"""Which features combine. Every such refusal comes from this table, and so does docs/combinations.md."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum

from colonnade_common.models import SPECS
from colonnade_common.open.registry import REMEDY


def _models(trait: str) -> str:
    return " or ".join(f'model = "{spec.name}"' for spec in SPECS.values() if getattr(spec, trait))


class Feature(Enum):
    SEALED = "a sealed job"
    OPEN = "an open job"
    HELPER = "a helper"
    DESCRIBE = "Table 1"
    EVALUATE = "evaluate"
    PARTNER_GROUPS = "--by a client's column"
    POINTS = "a scorecard"
    MONOTONE = "monotone"
    SOFTMAX = "a multiclass task"
    SERVE = "scoring online"
    REASONS = "--reasons"
    SELECT = "[select]"
    FURTHER_FITS = "folds or contributions"
    RULE = "a rule for the threshold"
    UNTESTED = "leaving out the test"
    RELAY = "a relay group"
    OPTIONAL = "an optional client"
    OPTIONAL_MEMBER = "an optional member"
    REPEATS = 'duplicates = "keep"'
    AS_OF = "`as_of` under [server]"
    TEST_FROM = "test_from"
    YEARS = "study.years"
    PERIODS = "a client with events, as of each row's date"
    LINK = "linking by fields"
    SIGNALS = "a client with signals"
    STEPS = "prepare at that client"
    SURVIVAL = "survival"
    TIME = "`time` under [server]"
    FOLLOW_UP = "`entry`, `strata` or `times` under [server]"
    TERMS = 'linear.terms or missing = "indicator"'
    CROSSING = "an interaction across parties"
    NO_PENALTY = "l2 = 0"
    CHOSEN = 'job.where or missing = "complete"'
    NAMED = "a column that the server names"
    PUBLISHING = "publish = true in that site's policy"
    HELD_OUT = "test rows, validation rows or folds"
    CONTRIBUTIONS = "contributions"
    EXPOSURE = "`exposure` under [server]"
    RATES = "a task of counts or costs"
    CLASSES = "classes"
    TWO_CLASSES = "two classes"
    THRESHOLD = "threshold"
    CLASS_WEIGHT = "class_weight"
    LABEL_NOISE = "label_epsilon"
    COLUMN_NOISE = "code_epsilon or bin_epsilon"
    GRADIENT_NOISE = "gradient_noise"
    OPEN_KEY = "codec, gradient_noise or decorrelation"
    DEFENCE = "a client's defence"
    DEFENDED_JOB = "the kind of job that it acts on"
    ENCODERS = "the split network"
    RELAY_MODEL = _models("takes_relay_groups")
    SURVIVAL_MODEL = _models("takes_survival")
    CONDITION_MODEL = "a linear model"


# What is known of a job. Text stands for true, and names the feature more closely. No rule acts on what is unknown.
Facts = Mapping[Feature, object]


@dataclass(frozen=True)
class Rule:
    feature: Feature
    advice: str
    needs: tuple[Feature, ...] = ()
    excludes: tuple[Feature, ...] = ()


F = Feature
DEFENDED_JOBS = {
    "code_epsilon": 'model = "splitnn" and frozen = true',
    "decorrelation": 'model = "splitnn" and frozen = false',
    "bin_epsilon": 'model = "trees"',
}
_ENABLE = "Enable one and set its address under [helper]."
_SEAL = 'Remove protection = "open" under [job].'
_NAME_DATES = "Name the column of each row's date there."
_ONE = "Leave one of them out."

RULES = (
    Rule(F.SELECT, _ENABLE, needs=(F.HELPER,)),
    Rule(F.DESCRIBE, _ENABLE, needs=(F.HELPER, F.SEALED)),
    Rule(F.SEALED, _ENABLE, needs=(F.HELPER,)),
    Rule(F.GRADIENT_NOISE, "Remove it from [privacy], or use label_epsilon instead.", needs=(F.ENCODERS,)),
    Rule(F.OPEN_KEY, f"Remove it, or {REMEDY}.", needs=(F.OPEN,)),
    Rule(F.FURTHER_FITS, _SEAL, needs=(F.SEALED,)),
    Rule(F.RULE, _SEAL, needs=(F.SEALED,)),
    Rule(F.UNTESTED, _SEAL, needs=(F.SEALED,)),
    Rule(F.REPEATS, "Train the model sealed, or give each ID one row.", needs=(F.SEALED,)),
    Rule(F.LINK, "Train the model sealed, or match by `id`.", needs=(F.SEALED,)),
    Rule(F.SERVE, "Train the model again, sealed.", needs=(F.SEALED,)),
    Rule(F.REASONS, "Train the model again, sealed.", needs=(F.SEALED,)),
    Rule(F.EVALUATE, "Train the model again, sealed.", needs=(F.SEALED,)),
    Rule(F.PARTNER_GROUPS, "Divide by a column of the server's.", needs=(F.TWO_CLASSES,), excludes=(F.RELAY,)),
    Rule(
        F.POINTS,
        "It cuts its own bins, and counts the true classes in them. Change the job, or choose another model.",
        needs=(F.TWO_CLASSES,),
        excludes=(F.STEPS, F.CLASS_WEIGHT, F.LABEL_NOISE),
    ),
    Rule(
        F.MONOTONE,
        "No constraint could hold there. Change the job, or remove `monotone`.",
        needs=(F.SEALED,),
        excludes=(F.COLUMN_NOISE, F.SOFTMAX),
    ),
    Rule(F.RELAY, "Change the job, or give its members one table.", needs=(F.RELAY_MODEL,), excludes=(F.SELECT,)),
    Rule(F.RELAY, "Remove `optional` from that client.", excludes=(F.OPTIONAL_MEMBER,)),
    Rule(F.OPTIONAL, "Change the job, or remove `optional`.", needs=(F.SEALED,), excludes=(F.SELECT,)),
    Rule(F.SIGNALS, "Those act on columns, so leave them out.", excludes=(F.SELECT, F.STEPS)),
    Rule(F.TEST_FROM, _NAME_DATES, needs=(F.AS_OF,)),
    Rule(F.YEARS, _NAME_DATES, needs=(F.AS_OF,)),
    Rule(
        F.PERIODS,
        "Change the job, or remove `as_of` under [server] and let that site set `before`.",
        needs=(F.SEALED,),
        excludes=(F.RELAY, F.COLUMN_NOISE),
    ),
    Rule(F.TIME, 'Remove it, or set task = "survival" under [job].', needs=(F.SURVIVAL,)),
    Rule(F.SURVIVAL, "Name the column of times there.", needs=(F.TIME,)),
    Rule(F.EXPOSURE, 'Set job.task, such as "poisson".', needs=(F.RATES,)),
    Rule(F.THRESHOLD, "Remove it under [job].", needs=(F.TWO_CLASSES,)),
    Rule(F.LABEL_NOISE, "Remove it from [privacy].", needs=(F.CLASSES,)),
    Rule(F.CLASS_WEIGHT, "Remove it from the model's table.", needs=(F.CLASSES,)),
    Rule(
        F.SURVIVAL,
        "Change the job, or remove `time` under [server].",
        needs=(F.SURVIVAL_MODEL,),
        excludes=(F.SELECT, F.CLASS_WEIGHT, F.LABEL_NOISE),
    ),
    Rule(F.FOLLOW_UP, "Name the column of times in `time` there.", needs=(F.SURVIVAL,)),
    Rule(F.TERMS, _ONE, excludes=(F.SELECT, F.STEPS, F.SIGNALS, F.CONTRIBUTIONS)),
    Rule(F.CROSSING, "Remove `l2` under [linear].", needs=(F.NO_PENALTY,)),
    Rule(
        F.CHOSEN,
        "Nobody knows the chosen rows, so none can be held out. Change the job.",
        needs=(F.CONDITION_MODEL,),
        excludes=(F.HELD_OUT, F.SELECT, F.LABEL_NOISE),
    ),
    Rule(F.NAMED, "Ask the site to set it, or name none of its columns.", needs=(F.PUBLISHING,), excludes=(F.SIGNALS,)),
    Rule(
        F.CLASS_WEIGHT,
        "It would bias the loss that label_epsilon corrects. Move the threshold on the scores instead.",
        excludes=(F.LABEL_NOISE,),
    ),
    Rule(F.COLUMN_NOISE, f"Each would draw the privacy noise anew. {_ONE}", excludes=(F.FURTHER_FITS, F.REASONS)),
    Rule(
        F.DEFENCE,
        "; ".join(f"{key} needs {job}" for key, job in DEFENDED_JOBS.items()) + ".",
        needs=(F.DEFENDED_JOB,),
    ),
    Rule(F.DESCRIBE, "It would use the cells without their noise.", excludes=(F.LABEL_NOISE, F.COLUMN_NOISE)),
    Rule(F.DESCRIBE, "Describe each member's rows in a job of its own.", excludes=(F.RELAY,)),
)


def refusals(facts: Facts) -> Iterator[str]:
    """Yield a sentence or two for each rule that such a job breaks."""

    def name(feature: Feature) -> str:
        return closer if isinstance(closer := facts[feature], str) and closer else feature.value

    for rule in (rule for rule in RULES if facts.get(rule.feature)):
        faults = [f"needs {other.value}" for other in rule.needs if not facts.get(other, True)]
        faults += [f"cannot be used with {name(other)}" for other in rule.excludes if facts.get(other)]
        if faults:
            yield f"{name(rule.feature)} {', and '.join(faults)}. {rule.advice}"
