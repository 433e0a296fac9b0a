"""Settings that are valid, and yet do nothing in a job."""

from collections.abc import Collection, Iterator, Mapping

from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.federation.loading import Document
from colonnade_common.federation.parties import ON_THE_ROSTER
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.parties import Member, Outcome
from colonnade_common.models import SPECS
from colonnade_common.open.registry import PROTOCOLS, protocol_for
from colonnade_common.tasks import task_named

_ONLY_IN_TRAINING = ("data", "seed", "every", "lag", "columns", *Outcome.model_fields, *Member.model_fields)
_SET_BY_A_TRIAL = ("address", "listen", "fingerprint", "rejoin_seconds", "redial_seconds")


def describe_idle(
    config: Federation, settings: Mapping[str, object], *, trial: bool, scoring: bool = False
) -> list[str]:
    """Say which of `settings`, given as by `--set`, do nothing. Outside a `trial`, they are the server's."""
    document = config.model_dump(mode="json", exclude_none=True)
    document["job"]["protection"] = config.protection
    tabular = [name for name, client in config.clients.items() if client.data and not client.signal]
    idle: dict[str, list[str]] = {}
    for key in _leaves(settings):
        reason = _why_elsewhere(config, key, trial=trial) or (
            _why_idle_in_scoring(key) if scoring else why_idle(document, key, tabular)
        )
        if reason:
            idle.setdefault(reason, []).append(key)
    return [f"{', '.join(keys)} {'have' if keys[1:] else 'has'} no effect: {reason}." for reason, keys in idle.items()]


def why_idle(document: Document, key: str, tabular: Collection[str]) -> str | None:
    """Return why a dotted `key` does nothing in the training job of `document`, if so.

    `tabular` names the clients that are known to hold columns. Only a site knows whether it has signals.
    """
    job, (table, party, name) = document["job"], _parts(key)
    spec = SPECS[job["model"]]
    if table in SPECS and table != spec.name:
        return f'this job has model = "{spec.name}"'
    if party:
        return _why_idle_at(party, document, name, party == SERVER or party in tabular)
    frozen = document[spec.name].get("frozen")
    rules = (
        (
            ("job.test_fraction", "job.validation_fraction", *["job.split_seed"] * ("folds" not in job)),
            job.get("split_column"),
            "split_column divides the rows",
        ),
        (("job.test_fraction",), job.get("test_from"), "test_from chooses the test rows"),
        (
            ("job.tweedie_power",),
            name not in (task_named(job["task"]).job_keys() if "task" in job else ()),
            "the task is another",
        ),
        (("job.repeats",), "folds" not in job, "folds is not set"),
        (("job.patience",), not spec.stops_early, f"{spec.plural.lower()} do not stop early"),
        (("select.alpha",), not document.get("select", {}).get("eliminate"), "only the elimination tests at a level"),
        ((f"{spec.name}.pipeline", "privacy.gradient_noise"), frozen, "a frozen job sends no gradient"),
    )
    return next((reason for keys, applies, reason in rules if applies and key in keys), None)


def _why_idle_at(party: str, document: Document, name: str, has_columns: bool) -> str | None:
    job, clients = document["job"], document["clients"]
    own, spec = document[SERVER] if party == SERVER else clients[party], SPECS[job["model"]]
    frozen, encoder = document[spec.name].get("frozen", False), own["encoder"]
    protocol, is_ddsae = protocol_for(spec.name, frozen=frozen), encoder["kind"] == "ddsae"
    in_torch, unused = job["protection"] == "open" and spec.uses_encoders, has_columns and not spec.uses_encoders
    alone = "relay" not in own or sum(client.get("relay") == own["relay"] for client in clients.values()) < 2
    defences = {f"privacy.{other.defence}" for other in PROTOCOLS}
    no_layers = encoder["kind"] == "mlp" and (not spec.uses_encoders or (frozen and party != SERVER))
    rules = (
        (["predict_data", *["accept_drift"] * alone], True, "only scoring uses it"),
        (
            ["positive"],
            "task" in job and task_named(job["task"]).labels_are in ("classes", "numbers"),
            f"the task is {job.get('task')}",
        ),
        (["monotone"], not spec.takes_constraints, f"{spec.plural.lower()} take no constraints"),
        (["relay"], alone, "no other client is in that group"),
        (["encoder"], unused, f"{spec.plural.lower()} take columns as they are"),
        (["encoder.layers"], no_layers, "no layer at this party learns from the labels"),
        (
            ["encoder.cut", "encoder.window", "encoder.jitter"],
            has_columns or encoder.get("form") == "dense",
            "this DDSAE is dense",
        ),
        (["encoder.jitter"], frozen or not in_torch, "this DDSAE does not learn from the labels"),
        (["device"], not in_torch and (unused or not is_ddsae), "only a DDSAE or an open network uses torch"),
        (defences - {f"privacy.{protocol and protocol.defence}"}, True, "it defends another kind of job"),
        (["privacy.code_delta"], "code_epsilon" not in own.get("privacy", {}), "code_epsilon is not set"),
    )
    return next((reason for keys, applies, reason in rules if applies and _is_within(name, keys)), None)


def _why_idle_in_scoring(key: str) -> str | None:
    table, party, name = _parts(key)
    acts = not _is_within(name, _ONLY_IN_TRAINING) if party else table in (HELPER, "tls", "network", "study")
    return None if acts or key == "job.purpose" else "scoring uses the model as it was trained"


def _why_elsewhere(config: Federation, key: str, *, trial: bool) -> str | None:
    table, party, name = _parts(key)
    if trial and (table == "tls" or name in _SET_BY_A_TRIAL):
        return "a trial has its own addresses, certificates and waits"
    if table == HELPER and name != "enabled" and not config.helper.enabled:
        return "the helper is not enabled"
    if party not in (None, SERVER, *config.clients):
        return "that client is left out"
    if not trial and party in config.clients and not _is_within(name, ON_THE_ROSTER):
        return "each site sets that in its own file"
    return None


def _parts(key: str) -> tuple[str, str | None, str]:
    """Return a key's table, the data party that it is about, and the rest of it."""
    table, _, rest = key.partition(".")
    if table != "clients":
        return table, SERVER if table == SERVER else None, rest
    party, _, name = rest.partition(".")
    return table, party or None, name


def _is_within(name: str, keys: Collection[str]) -> bool:
    return any(f"{name}.".startswith(f"{key}.") for key in keys)


def _leaves(settings: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}"
