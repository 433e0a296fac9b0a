"""From the figures to the settings that would lower them."""

from collections.abc import Iterator
from typing import Any

from colonnade.leakage.attacks.columns import KNOWN_SHARE
from colonnade_common.config.federation import Federation
from colonnade_common.config.job import Task
from colonnade_common.data.tables.cells import quote

MARGIN = 0.05  # an attack that beats its baseline by no more than this counts as finding nothing
_FEW_KNOWN_ROWS = 100
_FROZEN = "splitnn.frozen = true, with a pca step or a ddsae encoder at each client"


def advise(config: Federation, task: Task, result: dict[str, Any], *, rows: int) -> list[str]:
    advice = [
        *_on_labels(config, task, result["labels"]),
        *(line for name, figures in result["columns"].items() for line in _on_columns(config, name, figures)),
    ]
    if not advice:
        advice.append(f"No attack beats its baseline by more than {MARGIN}. A stronger attack still may.")
    if (known := round(KNOWN_SHARE * rows)) < _FEW_KNOWN_ROWS:
        advice.append(f"The attack on columns learns from only {known} rows here. A server that knows more finds more.")
    if dropped := [name for name in config.clients if name not in result["labels"]]:
        advice.append(f"Selection kept no column of {' or '.join(dropped)}, which took no part in training.")
    if config.select:
        advice.append("What selection opens is not attacked here. Each site's max_disclosure limits it.")
    return advice


def _on_labels(config: Federation, task: Task, labels: dict[str, dict[str, float]]) -> Iterator[str]:
    def beaten(*attacks: str) -> str:
        return " and ".join(
            name
            for name, figures in labels.items()
            if max(figures[attack] for attack in attacks) > figures["baseline_auc"] + MARGIN
        )

    privacy, model = config.privacy, config.job.model
    remedies = []
    if model == "splitnn":
        remedies.append(f"{_FROZEN}, which sends no gradient")
        remedies.append(_stronger("privacy.gradient_noise", privacy.gradient_noise, first=15, factor=2))
    elif model == "linear":
        remedies.append("fewer columns at the client")
    if readers := beaten("gradient_norm_auc", "gradient_direction_auc"):
        if task != "regression":
            remedies.append(_stronger("privacy.label_epsilon", privacy.label_epsilon, first=1, factor=0.5))
        yield f"The gradients tell {readers} about the labels. Try {'; or '.join(remedies)}."
    elif learners := beaten("encoder_auc"):
        remedy = f"Try {_FROZEN}." if model == "splitnn" else "Only a frozen split network teaches a client nothing."
        yield f"Training teaches {learners} how its columns predict the label. {remedy}"


def _on_columns(config: Federation, name: str, figures: dict[str, Any]) -> Iterator[str]:
    if figures["mean_r2"] > figures["baseline_mean_r2"] + MARGIN:
        yield f"The server rebuilds part of the columns of {name}. {_column_remedy(config, name)}"
    exposed = [
        quote(column["name"])
        for column in figures["columns"]
        if column["excluded"] and column["r2"] > column["baseline_r2"] + MARGIN
    ]
    if exposed:
        yield (
            f"Leaving out {', '.join(exposed)} at {name} is not enough: what it sends is related. "
            "Exclude the related columns too, or use a defence for its columns."
        )


def _column_remedy(config: Federation, name: str) -> str:
    privacy, table = config.clients[name].privacy, f"clients.{name}"
    if config.job.model == "linear":
        return "Linear models have no defence for columns: try trees with bin_epsilon, or a frozen split network."
    if config.job.model == "trees":
        return f"Try {_stronger(f'{table}.privacy.bin_epsilon', privacy.bin_epsilon, first=2, factor=0.5)}."
    noise = _stronger(f"{table}.privacy.code_epsilon", privacy.code_epsilon, first=16, factor=0.5)
    if config.splitnn.frozen:
        return f"Try narrower codes, or {noise}."
    penalty = _stronger(f"{table}.privacy.decorrelation", privacy.decorrelation, first=0.2, factor=2)
    return f"Try a narrower cut in {table}.encoder; or {penalty}; or a frozen job with {noise}."


def _stronger(key: str, value: float | None, *, first: float, factor: float) -> str:
    return f"{key} = {first if value is None else value * factor:g}"
