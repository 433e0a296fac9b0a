"""One recorded trial, and every attack on it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rich.console import Console

from colonnade.leakage.advice import advise
from colonnade.leakage.attacks.columns import reconstruction_attack, whitened
from colonnade.leakage.attacks.labels import few_labels_attack
from colonnade.leakage.dishonest import try_dishonest_tables
from colonnade.leakage.scores import further_margins
from colonnade.leakage.truth import ClientTruth, Truth, read_truth
from colonnade.leakage.views import Received, View
from colonnade.report.records import read_predictions, read_record
from colonnade.runs import Run
from colonnade.trial import Config, Trial
from colonnade.trial.inputs import resolve
from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.link.transcript import replay
from colonnade_common.open.registry import method_module
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_json

RESULT = "leakage.json"
FORMAT = 1
_TRANSCRIPT_MEGABYTES = 200
_OWN_COMPONENTS = 32  # more of the server's own columns would drown what it received


def measure(
    trial: Trial,
    config: Config,
    *,
    out: Path,
    settings: Mapping[str, object] | None = None,
    verbose: bool = False,
    dishonest: bool = True,
) -> dict[str, Any]:
    """Run a job into `out`, attack it, and write and return the result. `dishonest` also tries made-up tables."""
    with TemporaryDirectory() as frames:
        federation = resolve(config, settings, Path(frames))
        if optional := federation.optional_clients:
            raise ConfigError(f"the attacks take no optional client. Add --set clients.{optional[0]}.optional=false.")
        if federation.server.duplicates == "keep":
            raise ConfigError("the attacks take one row for each ID. Add --set server.duplicates=first.")
        if federation.server.link:
            raise ConfigError("the attacks take tables that share an ID. Split the table without --link.")
        job = federation.job
        if job.folds or job.contributions or not job.is_tested or federation.server.time:
            raise ConfigError(
                "the attacks take one fit with test rows, and no survival. Leave out folds and contributions."
            )
        folders.claim(out)
        # Transcripts are large and hold keys, so they go beside the run, and only for as long as they are needed.
        with TemporaryDirectory(prefix=".transcripts-", dir=out.absolute()) as name:
            scratch = Path(name)
            recording = {"network.transcripts": scratch, "network.transcript_megabytes": _TRANSCRIPT_MEGABYTES}
            run = trial.run(config, out=out, settings={**(settings or {}), **recording})
            with (console := Console(stderr=True, quiet=not verbose)).status("Attacking what each party received"):
                train, test = read_truth(federation, run, scratch=scratch)
                result = attack(train, test, run, partial(replay, scratch))
            if federation.helper.enabled and dishonest:
                console.print("\nTrying made-up tables in three small jobs for each client, under real sites' rules.")
                result["dishonest"] = try_dishonest_tables(trial, train, scratch)
    result["advice"] = advise(federation, train.task, result, rows=len(train.labels))
    write_json(out / RESULT, result)
    return result


def attack(truth: Truth, test: Truth, run: Run, received: Received) -> dict[str, Any]:
    config = truth.config
    result: dict[str, Any] = {
        "format": FORMAT,
        "job": run.summary["job"],
        "model": config.job.model,
        "protection": config.protection,
        "test": run.summary["test"],
        "baseline": run.summary["baseline"],
        "labels": {},
        "columns": {},
        "bins": {},
        "masked": {},
        "dishonest": {},
        "scores": _scores(truth, test, run),
    }
    name = method_module(config.protocol, sealed="sealed")
    views = import_module(f"colonnade.leakage.views.{name}").views(truth, received)
    for client, view in zip(truth.clients, views, strict=True):
        result["labels"][client.name] = _labels(truth, client, view)
        result["columns"][client.name] = _columns(truth, client, view.received)
        if view.bins:
            result["bins"][client.name] = asdict(view.bins)
        if view.masked:
            result["masked"][client.name] = view.masked
    return result


def _scores(train: Truth, test: Truth, run: Run) -> dict[str, Any]:
    """Attack each client's columns of the test rows, from the scores of this job, and from those of ten."""
    scores = read_predictions(run.folder / SERVER, read_record(run.folder / SERVER)).scores
    if not len(scores):
        return {}
    scores = scores[np.argsort(test.by_id)]
    one = test.task.margins(scores)
    ten = np.hstack([one, *further_margins(test, train)]) if test.config.protection == "sealed" else None
    found = {}
    for client in (client for client in test.clients if client.rows.any()):
        first = _columns(test, client, [one[client.rows]])
        many = None if ten is None else _columns(test, client, [one[client.rows], ten[client.rows]])
        found[client.name] = {"one_job": first, "ten_jobs": many}
    return found


def _labels(truth: Truth, client: ClientTruth, view: View) -> dict[str, float]:
    classes = truth.classes[client.rows]
    encoder = few_labels_attack(view.encoded, classes)
    unaided = [few_labels_attack(columns, classes) for columns in client.own]
    return {
        "gradient_norm_auc": view.gradients.norm,
        "gradient_direction_auc": view.gradients.direction,
        "encoder_auc": encoder,
        "baseline_auc": max([*unaided, encoder] if view.unaided else unaided),
    }


def _columns(truth: Truth, client: ClientTruth, received: Sequence[Floats]) -> dict[str, Any]:
    own = truth.own if truth.own.shape[1] <= _OWN_COMPONENTS else whitened(truth.own, _OWN_COMPONENTS)
    own = np.hstack([own, truth.labels])[client.rows]
    targets = np.hstack([column.values for column in client.columns])
    unaided = reconstruction_attack([own], targets)
    # The server is free to ignore what it received.
    aided = np.maximum(reconstruction_attack([np.hstack([form, own]) for form in received], targets), unaided)
    edges = np.cumsum([column.values.shape[1] for column in client.columns])[:-1]

    def by_column(scores: Floats) -> list[float]:
        return [float(indicators.mean()) for indicators in np.split(scores, edges)]

    columns: list[dict[str, Any]] = [
        {"name": column.name, "excluded": column.excluded, "r2": r2, "baseline_r2": baseline}
        for column, r2, baseline in zip(client.columns, by_column(aided), by_column(unaided), strict=True)
    ]
    used = [column for column in columns if not column["excluded"]]
    return {
        "mean_r2": float(np.mean([column["r2"] for column in used])),
        "baseline_mean_r2": float(np.mean([column["baseline_r2"] for column in used])),
        "columns": columns,
        "unscored": client.unscored,
    }
