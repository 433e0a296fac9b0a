"""The server's summary.json of a training job. docs/architecture.md describes its keys."""

from typing import Any

from colonnade_common.config.links import SERVER
from colonnade_common.data.bin_edges import bin_edges
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.study import today
from colonnade_common.storage import folders
from colonnade_common.tasks.tally import Findings
from colonnade_server.attempt import Tally
from colonnade_server.labels.table import Sample
from colonnade_server.stages.fit import Fitted, Fitter
from colonnade_server.stages.presence import presence

_TIMED = ("join", "align", "prepare", "select", "train", "evaluate", "baseline", "save")


def summarise(
    job: str, fitter: Fitter, sample: Sample, fitted: Fitted, tally: Tally, others: dict[str, Any]
) -> dict[str, Any]:
    """`others` has the results of the job's other fits."""
    config, labelled, training, trained = fitter.config, fitter.labelled, fitted.training, fitted.trained
    rows = vars(sample.ids.map(len))
    own = len(fitted.selection["kept"]) if fitted.selection else fitted.columns[SERVER].prepared
    used = {SERVER: own, **training.columns}
    withheld = ["The test rows' scores were not opened, since a study opens nothing about a row."]
    return {
        "format": folders.SUMMARY_FORMAT,
        "job": job,
        "status": "finished",
        **filing(config),
        "model": config.job.model,
        "protection": config.protection,
        "task": sample.task.name,
        "classes": sample.classes,
        "class_counts": sample.targets.counts(),
        "rows": {
            "aligned": len(fitter.cohort.rows),
            **rows,
            "table": len(labelled.table),
            "unlabelled": labelled.unlabelled,
        },
        "test": trained.evaluation.metrics("test"),
        **_uncertainty(fitted),
        "validation": trained.evaluation.metrics("validation"),
        **others,
        "without": {name: own.metrics for name, own in trained.evaluation.without.items()},
        **({"optional": presence(training, trained)} if config.optional_clients else {}),
        "columns": {party: {**vars(found), "used": used.get(party, 0)} for party, found in fitted.columns.items()},
        "readings": labelled.table.describe_columns(),
        **({"bins": bins} if (bins := bin_edges(training.features.preparation)) else {}),
        **({"selection": fitted.selection} if fitted.selection else {}),
        config.job.model: trained.summary,
        "opened": tally.disclosures.summary(),
        "helper": config.helper_address is not None,
        "attempts": len(tally.attempts),
        "notes": [
            *labelled.notes,
            *config.spec.unheeded(config.server),
            *fitter.cohort.notes,
            *fitter.study.notes,
            *others.get("notes", ()),
            *trained.notes,
            *trained.evaluation.notes,
            *withheld * training.withhold_scores,
        ],
        "seconds": tally.seconds(*_TIMED),
        "wire": tally.wire(),
        "curve": trained.curve,
    }


def filing(config: Federation) -> dict[str, str]:
    """Return what a report needs in order to be filed."""
    return {"date": str(today()), "outcome": ", ".join(config.server.label_names)}


def _uncertainty(fitted: Fitted) -> dict[str, Any]:
    """Return the test rows' intervals and curves, and the threshold if the task has any."""
    task, found = fitted.training.division.task, fitted.trained.evaluation
    test = found.findings.get("test") or Findings({})
    entries: dict[str, Any] = {"intervals": test.intervals}
    if task.has_threshold or isinstance(found.threshold, list):
        entries["threshold"] = found.threshold
    return entries | dict.fromkeys(["calibration", "operating_points", "deciles"] * task.has_threshold) | test.curves
