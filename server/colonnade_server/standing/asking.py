"""What an analyst may set: what a job asks, less whatever protects the server's table or limits the study."""

import difflib
import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from colonnade_common.errors import ConfigError, PolicyError, quote
from colonnade_common.federation.idle import describe_idle
from colonnade_common.federation.loading import models_in
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.features import check_describing
from colonnade_common.jobs.question import Question
from colonnade_server.jobs.requests import check_plan
from colonnade_server.standing.store import Job
from colonnade_server.studies.proposing import study_name

# A `Question` has no path, query, key, address or policy. These parts of it are the operator's all the same:
# a new study starts the limits on bits afresh, and the others decide what the clients learn of the labels.
_OPERATORS_TABLES = {"study", "privacy"}
_OPERATORS_KEYS = {"protection", "accept_label_exposure", "privacy", "relay"}

# Reads the server's file, with its operator's --set and then these settings.
Load = Callable[[Mapping[str, object]], Federation]


class Submission(BaseModel, extra="forbid"):
    kind: Literal["train", "describe"] = Field("train", description='"train", or "describe" for Table 1.')
    settings: dict[str, Any] = Field(
        {}, description="By dotted key, what differs from the server's file. A null removes a key."
    )


def askable(config: Federation) -> list[str]:
    """Return the dotted keys."""
    keys = []
    for name, field in Question.model_fields.items():
        [table] = models_in(field.annotation)
        places = [f"{name}.{client}" for client in config.clients] if name == "clients" else [name]
        if name not in _OPERATORS_TABLES:
            keys += [f"{place}.{key}" for place in places for key in table.model_fields if key not in _OPERATORS_KEYS]
    return keys


def allowed(settings: Mapping[str, object], usual: Federation) -> dict[str, object]:
    """Return `settings` key by key, so that no table replaces the operator's, with its other keys."""
    keys = askable(usual)

    def checked(key: str, value: object) -> Iterator[tuple[str, object]]:
        # An empty [select] asks for selection, and none for no selection.
        if any(f"{key}.".startswith(f"{own}.") for own in keys) or (key == "select" and value in (None, {})):
            yield key, value
        elif isinstance(value, dict) and any(own.startswith(f"{key}.") for own in keys):
            for name, inner in value.items():
                yield from checked(f"{key}.{name}", inner)
        else:
            nearest = difflib.get_close_matches(key[:100], keys, n=1, cutoff=0.9)
            raise PolicyError(
                f"{quote(key)} is not a setting that an analyst can change. "
                + (f"Did you mean {nearest[0]}?" if nearest else _OPERATORS)
            )

    return dict(pair for key, value in settings.items() for pair in checked(key, value))


_OPERATORS = (
    "Tables, keys, addresses, the roster, [study], defences and limits are for the server's operator to set, "
    "in its file."
)


def configured(kind: str, settings: Mapping[str, object], usual: Federation, load: Load) -> Federation:
    """Return the job's config, or say why it cannot run. `usual` has loaded, so any fault lies in `settings`."""
    config = load(allowed(settings, usual))
    if config.protocol not in (None, usual.protocol):
        raise PolicyError("these settings make another kind of open job than the server's file. Ask its operator.")
    if kind == "train":
        check_plan(config)
    else:
        check_describing(config, helped=config.helper_address is not None)
    return config


def new_job(submission: Submission, usual: Federation, load: Load, *, by: str) -> Job:
    config = configured(submission.kind, settings := allowed(submission.settings, usual), usual, load)
    if not config.server.label_names:
        raise ConfigError("a job needs server.label.")
    return Job(
        id=secrets.token_hex(16),
        kind=submission.kind,
        by=by,
        settings=settings,
        notes=describe_idle(config, settings, trial=False),
        study=study_name(config),
        purpose=config.job.purpose,
        model=config.job.model if submission.kind == "train" else None,
    )
