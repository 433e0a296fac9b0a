"""What a training job's settings ask of the parties, and whether they can be met at all."""

import hashlib
import json

from colonnade_common.config.federation import Federation, require
from colonnade_common.config.request import PINNABLE, Request
from colonnade_common.errors import ConfigError
from colonnade_server.labels.privacy import check_label_defences


def check_plan(config: Federation) -> None:
    """Refuse, before any data moves, a job that cannot be done."""
    require(config, "server.data", "server.id", "server.label")
    if not config.clients:
        raise ConfigError("the roster is empty. Add a table such as [clients.lab] for each client.")
    masked = "[select]" if config.select else f'model = "{config.job.model}"' if config.job.model != "splitnn" else None
    noisy_bins = config.job.model == "trees" and all(client.privacy.bin_epsilon for client in config.clients.values())
    if masked and config.helper_address is None and (config.select or not noisy_bins):
        raise ConfigError(
            f"{masked} needs a helper. Enable one and set its address under [helper], "
            "or train the split network without [select]."
        )
    if masked and any(len(group) > 1 for group in config.groups()):
        raise ConfigError(f"{masked} cannot be used with relay groups, which only the split network can train.")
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


def group_name(config: Federation, group: list[str]) -> str:
    return config.clients[group[0]].relay or group[0] if len(group) > 1 else group[0]


def training_request(config: Federation, name: str) -> Request:
    client = config.clients[name]
    in_relay = any(len(group) > 1 and name in group for group in config.groups())
    return Request.model_validate(
        {
            "kind": "train",
            "model": config.job.model,
            "purpose": config.job.purpose,
            "select": config.select is not None,
            "frozen": config.job.model == "splitnn" and config.splitnn.frozen,
            "relay": client.relay if in_relay else None,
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
            "server": {"id", "label", "positive", "exclude", "prepare", "encoder"},
            "clients": {"__all__": {*PINNABLE, "relay"}},
        },
    )
    return hashlib.sha256(json.dumps([settings, config.groups()], sort_keys=True).encode()).hexdigest()
