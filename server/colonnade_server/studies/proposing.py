"""Making a study's proposals from the server's file and table."""

import hmac
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from colonnade_common.data.tables.copies import table_digest
from colonnade_common.errors import ConfigError
from colonnade_common.federation.loading import read_document
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.features import check_describing, check_training
from colonnade_common.jobs.parties import Outcome
from colonnade_common.jobs.study import Proposal, name_for
from colonnade_common.models.parts import ModelPart
from colonnade_common.privacy.keys import stored_key
from colonnade_common.seeds import derive
from colonnade_common.storage import folders
from colonnade_common.tasks import task_named
from colonnade_server.labels.table import LabelledTable

KEY_FILE = "study.key"
_DIVIDING = {"seed", "split_seed", "test_fraction", "split_column", "test_from", "group"}
_USUAL_LIST = 1000  # one request online, for a model whose run has lost its summary
_LETTERS = 500


def ledger_folder(config: Federation) -> Path:
    if (folder := config.server.ledger_folder).exists() and not os.access(folder, os.W_OK):
        raise ConfigError(
            f"the server cannot keep its ledger in {folder}. Let it write there, or set ledger_folder under [server]."
        )
    return folder


def keyed(config: Federation, *parts: object) -> str:
    """Return a digest against which no client can test a guess."""
    key = stored_key(ledger_folder(config) / KEY_FILE, of="the studies", loss="need every study approved again")
    return hmac.digest(key, json.dumps(parts, sort_keys=True).encode(), "sha256").hex()


def study_seed(config: Federation) -> int:
    """A job without a seed takes its study's, so that it gives the same figures again, and so costs no more bits."""
    return derive(0, keyed(config, "seed", config.study.name, config.server.label_names))


def study_name(config: Federation) -> str:
    return config.study.name or name_for("-".join(config.server.label_names))


def to_train(config: Federation, labelled: LabelledTable, *, digests: bool = True) -> dict[str, Proposal]:
    """Return each client's. It names training and Table 1 alike, so that one approval serves both."""
    server = config.server
    coded: dict[Any, object] = {
        "where": config.job.where,
        "by": config.job.by,
        "follow_up": [server.strata, server.entry] * bool(server.strata or server.entry),
    }
    shared = Proposal(
        name=study_name(config),
        study=config.study,
        parties=list(config.clients),
        outcome=_outcome(config.server),
        task=labelled.targets.task.name,
        rows=labelled.ids.count(),
        link=sorted(config.server.link),
        columns=labelled.table.features.width,
        outputs=labelled.targets.task.count_outputs(labelled.targets.classes),
        years=labelled.years,
        bits_per_row=config.bits_per_row,
        table=keyed(config, table_digest(labelled.table)) if digests else "",
        split=keyed(config, config.job.model_dump(mode="json", include=_DIVIDING)) if digests else "",
        codes={key: keyed(config, value) for key, value in coded.items() if value},
        describes=_allows(check_describing, config),
    )
    trains = _allows(check_training, config)
    return {
        name: shared.model_copy(update={"training": config.request(name) if trains else None})
        for name in config.clients
    }


def to_score(config: Federation, part: ModelPart, folder: Path, *, listed: int = 0) -> Proposal:
    """The server's list is the one that the model was trained on, or this batch's if that is longer."""
    trained, name, rows = Outcome(), None, _USUAL_LIST
    with suppress(ConfigError, OSError, ValueError, KeyError):
        saved = read_document(folder / folders.CONFIG)
        trained = Outcome(
            **{key: saved["server"][key] for key in ("label", "time", "exposure") if key in saved["server"]}
        )
        summary = json.loads((folder / folders.SUMMARY).read_bytes())
        name, rows = summary.get("study", {}).get("name"), summary["rows"]["table"]
    if listed > (config.study.scores_a_day or listed):
        raise ConfigError(
            f"predict_data has {listed:,} IDs, and study.scores_a_day is {config.study.scores_a_day:,}. Raise that."
        )
    task = task_named(part.state["task"])
    return Proposal(
        name=name or config.study.name or name_for("-".join(trained.label_names)),
        study=config.study,
        parties=[client for group in part.state["groups"] for client in group],
        outcome=_outcome(trained) or "Not recorded",
        task=task.name,
        rows=max(rows, listed),
        link=sorted(config.server.link),
        outputs=task.count_outputs(part.state["classes"]),
    )


def _outcome(server: Outcome) -> str:
    measured = server.time or server.exposure
    return (", ".join(server.label_names) + f", over {measured}" * bool(measured))[:_LETTERS]


def _allows(check: Callable[..., None], config: Federation) -> bool:
    with suppress(ConfigError):
        check(config, helped=config.helper_address is not None)
        return True
    return False
