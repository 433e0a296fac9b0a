"""What a training job's settings ask of the parties, and whether they can be met at all."""

import hashlib
import json

from colonnade_common.config.links import SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.extras import require_extra
from colonnade_common.federation.requirements import OPEN_REMEDY
from colonnade_common.federation.schema import Federation, require
from colonnade_common.jobs.needs import needed_extras
from colonnade_common.jobs.request import PINNABLE, Request
from colonnade_common.models import SPECS
from colonnade_common.shares.disclosure import in_words
from colonnade_server.labels.privacy import check_label_defences
from colonnade_server.training import group_name


def check_plan(config: Federation) -> None:
    """Refuse, before any data moves, a job that cannot be done."""
    require(config, "server.data", "server.id", "server.label")
    if not config.clients:
        raise ConfigError("the roster is empty. Add a table such as [clients.lab] for each client.")
    _check_protection(config)
    if any(len(group) > 1 for group in config.groups()) and (config.select or not config.spec.takes_relay_groups):
        culprit = "[select]" if config.select else f'model = "{config.job.model}"'
        raise ConfigError(f"{culprit} cannot be used with relay groups, which only the split network can train.")
    job = config.job
    if (config.server.time is not None) != (job.task == "survival") and job.task:
        raise ConfigError('task = "survival" under [job] and `time` under [server] go together. Set both, or neither.')
    extras = config.select or config.privacy.label_epsilon or job.weight or config.model_settings.class_weight
    if config.server.time and (extras or not config.spec.takes_survival):
        able = " or ".join(f'model = "{spec.name}"' for spec in SPECS.values() if spec.takes_survival)
        raise ConfigError(f"survival needs {able} under [job], without [select], weights or label_epsilon.")
    if config.protection == "open" and (job.folds or job.contributions or job.rule or not job.is_tested):
        raise ConfigError("folds, contributions, a rule for the threshold and leaving out the test need a sealed job.")
    for name in config.optional_clients:
        if config.protection == "open" or config.select or [name] not in config.groups():
            raise ConfigError(
                f"{name} is optional, which needs a sealed job without [select], and no relay group for it."
            )
    for group in config.groups():
        first = config.clients[group[0]]
        for name in group[1:]:
            if differing := [key for key in PINNABLE if getattr(config.clients[name], key) != getattr(first, key)]:
                raise ConfigError(
                    f"{group[0]} and {name} train one encoder in turn, so give them the same {differing[0]}."
                )
    check_label_defences(config, None)
    names = [group_name(config, group) for group in config.groups()]
    if len(set(names)) < len(names):
        raise ConfigError("a relay group has the name of another client. Rename the group.")
    for extra, purpose in needed_extras(config.server, config.spec, config.protection).items():
        require_extra(extra, purpose)


def _check_protection(config: Federation) -> None:
    spec, settings = config.spec, config.model_settings
    protocol = spec.open_protocol(frozen=settings.is_frozen)
    if config.helper_address is None and (config.select or config.protection == "sealed"):
        remedy = "Enable one and set its address under [helper]"
        if config.select or protocol is None:
            raise ConfigError(f"{'[select]' if config.select else f'a {spec.title.lower()}'} needs a helper. {remedy}.")
        defence = f", with {protocol.defence} at every client" if protocol.needs_defence else ""
        raise ConfigError(
            f"a sealed job needs a helper. {remedy}. Or run an open job{defence}, in which the server learns "
            f"{in_words(protocol.opens, SERVER)[0]}. For that, {OPEN_REMEDY}."
        )
    if config.protection == "sealed" and spec.uses_encoders:
        keys = [key for key in sorted(settings.open_only) if key in settings.model_dump(exclude_defaults=True)]
        keys += ["gradient_noise"] * bool(config.privacy.gradient_noise)
        keys += ["decorrelation"] * any(client.privacy.decorrelation for client in config.clients.values())
        if keys:
            raise ConfigError(
                f"{keys[0]} acts only on an open job, and this one is sealed. Remove it, or {OPEN_REMEDY}."
            )


def training_request(config: Federation, name: str) -> Request:
    client = config.clients[name]
    in_relay = any(len(group) > 1 and name in group for group in config.groups())
    return Request.model_validate(
        {
            "kind": "train",
            "model": config.job.model,
            "protection": config.protection,
            "settings": config.model_settings.public(),
            "purpose": config.job.purpose,
            "select": config.select is not None,
            "frozen": config.model_settings.is_frozen,
            "relay": client.relay if in_relay else None,
            "optional": client.optional,
            "rehearsals": (config.job.folds or 0) * config.job.repeats
            + config.job.contributions * (len(config.groups()) - 1),
            "repeats": config.job.repeats if config.job.folds else 1,
            "exposes_labels": config.exposes_labels,
            "unset": [key for key in PINNABLE if key not in client.model_fields_set],
            **client.model_dump(include=set(PINNABLE)),
        }
    )


def fingerprint(config: Federation) -> str:
    """Return a hash of the settings that a resumed job must share with its beginning.

    Defaults stay out of it, so that a later release with more settings resumes the same job.
    """
    settings = config.model_dump(
        mode="json",
        exclude_defaults=True,
        include={
            "job": set(type(config.job).model_fields) - {"checkpoint_seconds", "purpose", "baseline"},
            config.job.model: True,
            "select": True,
            "privacy": True,
            "server": {"id", "label", "time", "positive", "exclude", "prepare", "encoder"},
            "clients": {"__all__": {*PINNABLE, "relay", "optional"}},
        },
    )
    return hashlib.sha256(json.dumps([settings, config.groups()], sort_keys=True).encode()).hexdigest()
