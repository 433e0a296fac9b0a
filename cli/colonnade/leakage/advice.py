"""From the figures to the settings that would lower them."""

from collections.abc import Iterator
from typing import Any

from colonnade.leakage.attacks.columns import KNOWN_SHARE
from colonnade.leakage.attacks.labels import CHANCE
from colonnade_common.data.tables.cells import quote
from colonnade_common.federation.schema import Federation
from colonnade_common.tasks.task import Task

MARGIN = 0.05  # an attack that beats its baseline by no more than this counts as finding nothing
_FEW_KNOWN_ROWS = 100
# For each defence: a strength to start from, and the factor that makes it stronger.
_DEFENCES = {"bin_epsilon": (2, 0.5), "code_epsilon": (16, 0.5), "decorrelation": (0.2, 2)}
_SEALED = 'a sealed job, by removing protection = "open"'
_FROZEN = "splitnn.frozen = true, with a pca step or a ddsae encoder at each client"


def advise(config: Federation, task: Task, result: dict[str, Any], *, rows: int) -> list[str]:
    advice = [
        *_on_labels(config, task, result["labels"]),
        *(line for name, figures in result["columns"].items() for line in _on_columns(config, name, figures)),
    ]
    if not advice:
        advice.append(f"No attack on training beats its baseline by more than {MARGIN}. A stronger attack still may.")
    if (known := round(KNOWN_SHARE * rows)) < _FEW_KNOWN_ROWS:
        advice.append(f"The attack on columns learns from only {known} rows here. A server that knows more finds more.")
    if dropped := [name for name in config.clients if name not in result["labels"]]:
        advice.append(f"Selection kept no column of {' or '.join(dropped)}, which took no part in training.")
    if any(figures["not_uniform"] for figures in result["masked"].values()):
        advice.append("Some bytes that should be masked are not uniform. That is a fault in Colonnade: report it.")
    revealing = [name for name, jobs in result["scores"].items() if any(map(_rebuilds, filter(None, jobs.values())))]
    if revealing:
        advice.append(
            f"Scores tell the server part of the columns of {' and '.join(revealing)}, for the rows that are scored. "
            "At real sites, training scores no row. A site approves each model and the IDs tried a day, and limits "
            "what each shows with code_epsilon or bin_epsilon."
        )
    return [*advice, *(line for name, own in result["dishonest"].items() for line in _on_made_up_tables(name, own))]


def _on_made_up_tables(name: str, attacks: dict[str, Any]) -> Iterator[str]:
    if attacks["guessed_ids"].get("found"):
        yield f'A server that guesses IDs finds the people of {name}. Its site needs approve = "ask", and a min_match.'
    if (server := attacks["server_table"]).get("best_r2", 0) > MARGIN:
        yield (
            f"A server that makes up its table can spend {server['bits']:,} bits on {server['people']:,} of "
            f"{server['rows']:,} people, and get one equation in each one's cells at {name}. A lower "
            "policy.max_bits_per_row there reaches fewer people. The proposal shows how wide the server's table is."
        )
    if (client := attacks["client_table"]).get("auc", 0) > CHANCE + MARGIN:
        yield (
            f"If {name} makes up its table, it can spend {client['bits']:,} bits on the labels of {client['people']:,} "
            f"of {client['rows']:,} people. Leave out study.show_owners, or lower server.policy.max_bits_per_row."
        )


def _on_labels(config: Federation, task: Task, labels: dict[str, dict[str, float]]) -> Iterator[str]:
    def beaten(*attacks: str) -> str:
        return " and ".join(
            name
            for name, figures in labels.items()
            if max(figures[attack] for attack in attacks) > figures["baseline_auc"] + MARGIN
        )

    privacy, is_open = config.privacy, config.protection == "open"
    remedies = [_SEALED] if is_open else []
    if task.has_classes:
        remedies.append(_stronger("privacy.label_epsilon", privacy.label_epsilon, first=1, factor=0.5))
    if readers := beaten("gradient_norm_auc", "gradient_direction_auc"):
        if is_open:
            remedies.append(f"{_FROZEN}, which sends no gradient")
            remedies.append(_stronger("privacy.gradient_noise", privacy.gradient_noise, first=15, factor=2))
        yield f"The gradients tell {readers} about the labels. Try {'; or '.join(remedies or ['another model'])}."
    elif learners := beaten("encoder_auc"):
        remedy = "A sealed job without study.show_owners or [select] teaches a client nothing."
        yield f"Training teaches {learners} how its columns predict the label. {remedy}"


def _rebuilds(figures: dict[str, Any]) -> bool:
    return bool(figures["mean_r2"] > figures["baseline_mean_r2"] + MARGIN)


def _on_columns(config: Federation, name: str, figures: dict[str, Any]) -> Iterator[str]:
    if _rebuilds(figures):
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
    if (protocol := config.protocol) is None:
        return "A sealed job should show it nothing of them, so that is a fault in Colonnade: report it."
    first, factor = _DEFENCES[protocol.defence]
    defence = _stronger(
        f"{table}.privacy.{protocol.defence}", getattr(privacy, protocol.defence), first=first, factor=factor
    )
    return f"Try {_SEALED}; or {defence}."


def _stronger(key: str, value: float | None, *, first: float, factor: float) -> str:
    return f"{key} = {first if value is None else value * factor:g}"
