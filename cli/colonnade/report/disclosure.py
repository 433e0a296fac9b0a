"""What a job let each party learn. docs/security.md has the full account."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from colonnade.report.records import Record
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.models import SPECS
from colonnade_common.models.spec import STOP
from colonnade_common.open.registry import protocol_for
from colonnade_common.programs.select import spec as selection
from colonnade_common.shares.disclosure import EVERYONE, Opening, in_words
from colonnade_common.tasks.spec import METRICS


@dataclass(frozen=True)
class Disclosure:
    """One stage of the job. A party that learns nothing in it has no text."""

    stage: str
    server: str = ""
    client: str = ""
    helper: str = ""


_UNSEALED = Disclosure(
    "Model",
    "This job is from a release that sealed none. Assume nearly all of each client's columns, unnamed.",
    "Assume nearly all of the labels.",
    "Shapes.",
)
_RELAY = Disclosure(
    "Relay",
    "Which member of a group holds each row.",
    "The fitted steps and the encoder's weights of the other members of its group.",
)

_LABEL_DEFENCES = {
    "label_epsilon": "Training used labels changed by randomised response, with ε = {:g} for each row.",
    "gradient_noise": "Its gradients carried noise of {:g} times their power, which is no guarantee.",
}
_COLUMN_DEFENCES = {
    "code_epsilon": "The codes of {name} carried Gaussian noise, with ε = {value:g} for each row.",
    "decorrelation": "{name} trained its embeddings to say less about its columns, which is no guarantee.",
    "bin_epsilon": "The bins of {name} were changed by randomised response with ε = {value:g} for each cell.",
}


def disclosures(record: Record) -> list[Disclosure]:
    summary, config = record.summary, record.config
    spec, protection = SPECS[summary["model"]], summary.get("protection")
    protocol = protocol_for(
        spec.name, frozen=config.get(spec.name, {}).get("frozen", False), protection=protection or ""
    )
    model = _opened("Model", (protocol or spec).opens, summary["opened"]) if protection else _UNSEALED
    # Releases without studies told the clients their rows.
    is_joined = protection == "sealed" and "study" in summary
    shows_cohort = config.get("study", {}).get("show_cohort", False)
    return [
        _join(shows_cohort=shows_cohort) if is_joined else _alignment(helper=summary["helper"]),
        *([_opened("Selection", selection.OPENS, summary["opened"])] if "select" in config and protection else []),
        model,
        *([_RELAY] if any("relay" in client for client in config["clients"].values()) else []),
        Disclosure("Limited by", " ".join(_column_defences(config)), " ".join(_label_defences(config))),
    ]


def _opened(stage: str, declared: Sequence[Opening], counted: Sequence[Mapping[str, Any]]) -> Disclosure:
    """Word what the model's Spec declares, as far as this job did open it."""

    def sentence(role: str) -> str:
        reached = {
            entry["what"] for entry in counted if entry["to"] == EVERYONE or (entry["to"] == SERVER) == (role == SERVER)
        }
        reached |= {METRICS.what} if "metric counts" in reached else set()  # their name in earlier releases
        words = "; ".join(in_words((opening for opening in declared if opening.what in reached), role))
        return f"{words[0].upper()}{words[1:]}." if words else ""

    sealed = STOP in declared
    helper = f"Shapes and settings. {sentence(HELPER)}" if sealed else ""
    return Disclosure(stage, sentence(SERVER), sentence("client") or "Nothing but shapes and settings.", helper)


def _join(*, shows_cohort: bool) -> Disclosure:
    sizes = "How many rows train, validate and test"
    return Disclosure(
        "Alignment",
        "Which of its IDs are in the cohort, and which of those each client holds. How many of its IDs each client "
        "holds." + " The length of each client's table, rounded up to two digits." * (not shows_cohort),
        f"Which of its people are in the cohort, and so that the others hold them too. {sizes}, but not which."
        if shows_cohort
        else f"{sizes}, but not which of its people are in the cohort.",
        "How many IDs each party holds, and how many overlap. Which unnamed rows train, validate and test.",
    )


def _alignment(*, helper: bool) -> Disclosure:
    shared = "The IDs that all parties share"
    client = f"{shared}, and so that the others hold those people too. Which of them are test rows."
    if helper:
        return Disclosure("Alignment", f"{shared}.", client, "How many IDs each party holds, and how many overlap.")
    return Disclosure("Alignment", "How many IDs each client holds, and which of its own are among them.", client)


def _label_defences(config: dict[str, Any]) -> Iterator[str]:
    for key, value in config.get("privacy", {}).items():
        if key in _LABEL_DEFENCES:
            yield _LABEL_DEFENCES[key].format(value)


def _column_defences(config: dict[str, Any]) -> Iterator[str]:
    for name, client in config.get("clients", {}).items():
        for key, value in client.get("privacy", {}).items():
            if key in _COLUMN_DEFENCES:
                yield _COLUMN_DEFENCES[key].format(name=name, value=value)
