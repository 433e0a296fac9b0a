"""The server's report of a training job: from its records to the values that the templates show."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from typing import Any

from colonnade.report import quality, scorecard, wording
from colonnade.report.coverage import coverage
from colonnade.report.disclosure import disclosures
from colonnade.report.drivers import drivers
from colonnade.report.judgement import Judgement, judgements
from colonnade.report.methods import methods
from colonnade.report.records import Predictions, Record
from colonnade.report.rendering import fill
from colonnade_common.config.links import SERVER
from colonnade_common.models import SPECS
from colonnade_common.tasks import task_named
from colonnade_common.tasks.task import HALF

_CODES = "0", "1", "false", "true", "no", "yes"


@dataclass(frozen=True)
class Variant:
    """The model with less than all of its columns."""

    name: str
    party: str
    metrics: dict[str, float]
    change: float  # in the headline metric, against the federation
    bar: float  # from 0 at chance to 1 at a perfect score
    interval: tuple[float, float] | None = None  # of the change


@dataclass(frozen=True)
class Step:
    """One box of the cohort's flow."""

    rows: int
    words: str
    aside: str = ""


def render(record: Record, predictions: Predictions) -> str:
    summary, spec, clients = record.summary, SPECS[record.summary["model"]], list(record.config.get("clients", {}))
    task = task_named(summary["task"])
    if len(predictions.labels) and "study" not in summary:  # earlier releases drew their charts from the scores
        from colonnade_common.tasks.in_the_clear import judge_scores

        threshold = summary.get("threshold", HALF)
        found = asyncio.run(judge_scores(task, predictions.labels, predictions.scores, threshold, in_full=True))
        summary = {"intervals": found.intervals} | found.curves | summary
    judged = judgements(summary)
    # A reader of the report chooses no settings, and wants the fairest figure.
    lead = next((rows for rows in judged if rows.name != "Validation"), judged[0] if judged else Judgement("", {}))
    published = summary.get("published", {})
    label = record.config.get("server", {}).get("label", "")
    outcome = summary.get("outcome", label if isinstance(label, str) else "")
    # A bare 1 or yes says nothing.
    is_coded = all(name.lower() in _CODES for name in summary["classes"]) and bool(outcome)
    found_drivers = drivers(summary["task"], results_of(summary))
    sealed = summary.get("protection") == "sealed"
    return fill(
        "report.html",
        title=f"{'Sealed' if sealed else 'Open'} {spec.title.lower()} with {wording.plural(len(clients), 'client')}",
        summary=summary,
        task=task,
        job=record.config.get("job", {}),
        repeated=record.config.get("server", {}).get("duplicates") == "keep",
        clients=clients,
        lead=lead,
        judged=judged,
        metrics=lead.main,
        all_metrics={key: name for key, name in wording.METRICS.items() if key in lead.values},
        learning=quality.learning_curve(summary["curve"], spec.step),
        outcome=outcome,
        class_names=[f"{outcome} = " * is_coded + name for name in summary["classes"]],
        drivers=found_drivers,
        card=scorecard.lines(results_of(summary)),
        scale=record.config.get(spec.name, {}),
        fit_of_model=summary[spec.name],
        methods=found_drivers.forest and methods(record),
        unpublished=[
            name for name in clients if name not in published and summary["columns"].get(name, {}).get("used", 1)
        ],
        partners=_partners(summary, next(iter(lead.main), "")),
        flow=_flow(summary),
        coverage=coverage(summary),
        fallback_metrics=_fallback_metrics(summary),
        disclosures=disclosures(record),
        settings=_settings(record),
        **quality.errors(summary),
        **_traffic(summary),
    )


def results_of(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the model's entry for each party whose figures are in this summary."""
    own = summary[summary["model"]]
    return {"": own} if "asked" in summary else {SERVER: own, **summary.get("published", {})}


def _partners(summary: dict[str, Any], headline: str) -> dict[str, Any] | None:
    if (summary["test"] or {}).get(headline) is None:
        return None
    chance = 0.5 if headline in ("auc", "c_index") else 0.0

    added = summary.get("added", {})

    def variant(name: str, metrics: dict[str, float], party: str = "", gain: dict[str, Any] | None = None) -> Variant:
        value = metrics[headline]
        bar = 0 if headline in wording.LOSSES else max(0, (value - chance) / (1 - chance))
        if gain:
            return Variant(name, party, metrics, -gain["auc"], bar, (-gain["interval"][1], -gain["interval"][0]))
        return Variant(name, party, metrics, value - summary["test"][headline], bar)

    def has_headline(metrics: dict[str, float | None] | None) -> bool:
        return (metrics or {}).get(headline) is not None

    def ranked(words: str, by_party: dict[str, Any], gains: dict[str, Any]) -> list[Variant]:
        rows = [
            variant(words.format(party), metrics, party, gains.get(party))
            for party, metrics in by_party.items()
            if has_headline(metrics)
        ]
        return sorted(rows, key=lambda row: row.change, reverse=headline in wording.LOSSES)

    return {
        "chance": chance,
        "federation": variant("Federation", summary["test"]),
        "retrained": ranked("Trained without {}", summary.get("contributions", {}), added.get("by_client", {})),
        "blanked": ranked("With {} blank", summary["without"], {}),
        "alone": variant("Server alone", summary["baseline"], "", added.get("together"))
        if has_headline(summary["baseline"])
        else None,
    }


def _fallback_metrics(summary: dict[str, Any]) -> dict[str, str]:
    found = (summary.get("fallback") or {}).get("test") or {}
    calibration = {key: wording.METRICS[key] for key in ("brier", "calibration_error") if key in found}
    return Judgement("", found).main | calibration


def _flow(summary: dict[str, Any]) -> list[Step]:
    rows, chosen = summary["rows"], summary[summary["model"]].get("rows", {})
    labelled = rows["table"] - rows["unlabelled"]
    classes = "; ".join(f"{name}: {count:,}" for name, count in list((summary.get("class_counts") or {}).items())[:6])
    held_out = {"for validation": rows["validation"], "for the test": rows["test"]}
    held_out["set aside"] = rows["aligned"] - rows["train"] - sum(held_out.values())
    timed = " and a time" * (task_named(summary["task"]).measured == "time")
    lacking = f"A client lacks {labelled - rows['aligned']:,}. " * (labelled > rows["aligned"])
    return [
        Step(rows["table"], "in the server's table"),
        *[Step(labelled, "with a label" + timed, f"{rows['unlabelled']:,} have none.")] * bool(rows["unlabelled"]),
        Step(rows["aligned"], "in the cohort" if summary.get("optional") else "shared", (lacking + classes).strip()),
        Step(rows["train"], "for training", ", ".join(f"{n:,} {words}" for words, n in held_out.items() if n)),
        *[Step(chosen.get("eligible", 0), "meet the condition")]
        * (chosen.get("eligible", rows["train"]) < rows["train"]),
        *[Step(chosen.get("fitted") or 0, "are complete")]
        * (0 < (chosen.get("fitted") or 0) < chosen.get("eligible", 0)),
    ]


def _traffic(summary: dict[str, Any]) -> dict[str, Any]:
    by_phase = Counter[str](dict.fromkeys(summary["seconds"], 0))
    by_link = Counter[str]()
    for flow in summary["wire"]["links"]:
        by_phase[flow["phase"]] += flow["payload_bytes"]
        by_link[f"{flow['from']} → {flow['to']}"] += flow["payload_bytes"]
    return {"bytes_by_phase": dict(by_phase), "bytes_by_link": dict(by_link.most_common())}


def _settings(record: Record) -> dict[str, Any]:
    """Return the settings that shaped the model. The seed would let a client work out labels from the split."""
    config = record.config
    shaping = "test_fraction", "validation_fraction", "patience", "folds", "repeats", "threshold", "where"
    job = {key: value for key, value in config.get("job", {}).items() if key in shaping}
    clients = {
        name: {key: client[key] for key in ("prepare", "encoder", "relay", "privacy") if client.get(key)}
        for name, client in config.get("clients", {}).items()
    }
    if not SPECS[record.summary["model"]].uses_encoders:
        clients = {name: {key: client[key] for key in client if key != "encoder"} for name, client in clients.items()}
    tables = {name: config.get(name, {}) for name in ("select", record.summary["model"], "privacy")}
    settings = wording.flatten({"job": job, **tables, "clients": clients})
    # A δ means nothing without its ε.
    return {key: value for key, value in settings.items() if key.replace("code_delta", "code_epsilon") in settings}
