"""What a job let each party learn. docs/security.md has the full account."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from colonnade.report.records import Record


@dataclass(frozen=True)
class Disclosure:
    """One stage of the job. A party that learns nothing in it has no text."""

    stage: str
    server: str = ""
    client: str = ""
    helper: str = ""


_SHAPES = "The sizes of the masked matrices."
_SELECTION = Disclosure(
    "Selection",
    "Class means and correlations of unnamed columns, within each client's disclosure limit.",
    "Which of its columns stay.",
    _SHAPES,
)
_TRAINING = {
    "splitnn": Disclosure(
        "Model",
        "Each client's embedding of every row. Columns can be partly rebuilt from these.",
        "A gradient for every training row. Undefended, these give the labels away.",
    ),
    "frozen": Disclosure("Model", "Each client's code for every row, once. Columns can be partly rebuilt from it."),
    "linear": Disclosure(
        "Model",
        "Each client's partial scores for every row, which span its columns. "
        "Assume that it can read binary columns, unnamed.",
        "Its own coefficients and gradient. The gradient can give the labels away "
        "when rows are within ten times its columns, or positives are rare.",
        _SHAPES,
    ),
    "trees": Disclosure(
        "Model",
        "Histograms, the chosen splits and each row's branches. "
        "Assume that it can read every row's bin in every column, unnamed.",
        "Which of its splits were chosen, and each column's gain.",
        _SHAPES,
    ),
}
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
    "bin_epsilon": "{name} sent its bins once, changed by randomised response with ε = {value:g} for each cell.",
}


def disclosures(record: Record) -> list[Disclosure]:
    model, config = record.summary["model"], record.config
    frozen = model == "splitnn" and config.get("splitnn", {}).get("frozen")
    return [
        _alignment(helper=record.summary["helper"]),
        *([_SELECTION] if "select" in config else []),
        _TRAINING["frozen" if frozen else model],
        *([_RELAY] if any("relay" in client for client in config["clients"].values()) else []),
        Disclosure("Limited by", " ".join(_column_defences(config)), " ".join(_label_defences(config))),
    ]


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
